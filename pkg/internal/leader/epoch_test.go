package leader

import (
	"slices"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestARestoreBeginsOneEpoch(t *testing.T) {
	oldVoter := pi(oldID)
	oldVoter.Fitness.Role = cluster.RoleAuto
	registry := registryOf(oldVoter)
	registry.Cluster.ClusterEpoch.Number = 700
	self := wire.Report{ID: newID, LocalMember: wire.LocalMember{PeerName: "reborn", Rebirth: wire.Rebirth{Epoch: 500, Replaces: "empty", FromBackup: true}}}

	change := beginEpoch(registry, self)
	if epoch := change.Cluster.ClusterEpoch; epoch.Number != 701 || !slices.Equal(epoch.Replaces, []string{"empty"}) {
		t.Errorf("the lineage is %+v", epoch)
	}
	registry = datastore.Registry{Cluster: change.Cluster, Nodes: change.Put}
	if beginEpoch(registry, self).Alters(registry) {
		t.Error("the next term began another epoch")
	}
	if rival, found := admission.RivalOf(registry, pi(newID)); !found || rival.ID != oldID {
		t.Error("a new machine does not get the name of the lost voter")
	}
	if _, found := admission.RivalOf(registry, admission.Arrival{Report: pi(newID).Report}); found {
		t.Error("a worker token gets the name of the lost voter")
	}
	for clusterID, admitted := range map[string]bool{"one": true, "empty": true, "unrelated": false} {
		if err := (admission.Arrival{Report: wire.Report{ID: newID, ClusterID: clusterID}}).Check(registry); (err == nil) != admitted {
			t.Errorf("a node of the cluster %q got %v", clusterID, err)
		}
	}
}
