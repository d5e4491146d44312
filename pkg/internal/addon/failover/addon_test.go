package failover

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

func TestOnlyMachinesThatShouldBeOnAreWatched(t *testing.T) {
	var r datastore.Registry
	for _, name := range []string{"plain", "draining", "rebooting", "upgrading", "leaving", "edge"} {
		r.Nodes = append(r.Nodes, datastore.NodeRecord{ID: cluster.NodeID(name), Name: name, Address: netip.MustParseAddr("192.0.2.1")})
	}
	r.Nodes[4].Leaving, r.Nodes[5].Address = &datastore.Tombstone{}, cluster.EdgeRange.Addr().Next()
	r.Cluster.Queue = nodeop.Queue{{Node: "draining", Kind: nodeop.Reboot, Stage: nodeop.Draining}, {Node: "rebooting", Kind: nodeop.Reboot, Stage: nodeop.Down}}
	r.Cluster.Rollout.Upgrades = []rollout.NodeUpgrade{{Node: "upgrading", Stage: rollout.Boot}}
	watched := func() string {
		var names []string
		for _, m := range machinesOf(r, func(cluster.NodeID) time.Time { return time.Time{} }) {
			names = append(names, m.name)
		}
		return fmt.Sprint(names)
	}
	if got := watched(); got != "[plain draining]" {
		t.Errorf("got %s", got)
	}
	r.Cluster.Queue = nodeop.Queue{{Node: "draining", Kind: nodeop.Halt, Stage: nodeop.Waiting}}
	if got := watched(); got != "[]" {
		t.Errorf("in a shutdown of all, got %s", got)
	}
}
