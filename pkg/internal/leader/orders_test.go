package leader

import (
	"errors"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestARemovalEndsOnlyOutsideEtcdAndLasts(t *testing.T) {
	leaver := pi(oldID)
	registry := registryOf(leaver)
	registry.Nodes[0].Leaving = &datastore.Tombstone{ID: oldID, Name: "pi"}
	if finishRemovals(registry, []wire.Member{{Node: oldID}}).Alters(registry) {
		t.Error("it was buried while the quorum may need its etcd")
	}
	if admission.Admit(registry, leaver, nil).Alters(registry) {
		t.Error("its check-in undid the order")
	}

	change := finishRemovals(registry, nil)
	if len(change.Delete) != 1 || change.Delete[0] != oldID {
		t.Fatalf("the change is %+v", change)
	}
	registry = datastore.Registry{Cluster: change.Cluster}
	if err := leaver.Check(registry); !errors.Is(err, rpc.ErrRemoved) {
		t.Errorf("its check-in got %v", err)
	}
	if err := leaver.Check(datastore.Registry{Cluster: resetRemoved(registry, wire.NodeOrder{Name: "pi"}).Cluster}); !errors.Is(err, rpc.ErrReset) {
		t.Errorf("after a reset its check-in got %v", err)
	}
	registry.Nodes = registryOf(pi(newID)).Nodes
	if resetRemoved(registry, wire.NodeOrder{Name: "pi"}).Alters(registry) {
		t.Error("a reset of its successor would wipe the removed machine")
	}
}

func TestOnlyAForcedResetReachesTheNodeAsOne(t *testing.T) {
	leaver := pi(oldID)
	for _, kind := range []nodeop.Kind{nodeop.Remove, nodeop.Reset} {
		for _, force := range []bool{false, true} {
			registry := registryOf(leaver)
			registry.Cluster.Queue = nodeop.Queue{{ID: 1, Node: oldID, Kind: kind, Stage: nodeop.Draining, Force: force}}
			if markLeaving(registry).Alters(registry) {
				t.Error("it leaves before it is drained")
			}
			registry.Cluster.Queue[0].Stage = nodeop.Down
			registry = registry.After(markLeaving(registry))
			registry = registry.After(finishRemovals(registry, nil))
			err := leaver.Check(registry)
			if errors.Is(err, rpc.ErrReset) != (kind == nodeop.Reset) || errors.Is(err, rpc.ErrForcedReset) != (kind == nodeop.Reset && force) {
				t.Errorf("%s, force %t: got %v", kind, force, err)
			}
			// The force of the removal was not given for a wipe.
			err = leaver.Check(registry.After(resetRemoved(registry, wire.NodeOrder{Name: "pi"})))
			if !errors.Is(err, rpc.ErrReset) || errors.Is(err, rpc.ErrForcedReset) {
				t.Errorf("a plain reset after %s, force %t: got %v", kind, force, err)
			}
		}
	}
}

func TestABackupBringsNoOrderBack(t *testing.T) {
	registry := registryOf(pi(oldID))
	registry.Cluster.Queue = nodeop.Queue{{ID: 1, Node: oldID, Kind: nodeop.Reset, Stage: nodeop.Draining, Force: true}}
	restorer := wire.Report{ID: newID, LocalMember: wire.LocalMember{PeerName: "seat", Rebirth: wire.Rebirth{Epoch: 1, FromBackup: true}}}
	if queue := beginEpoch(registry, restorer).Cluster.Queue; queue != nil {
		t.Errorf("the queue is %+v", queue)
	}
}
