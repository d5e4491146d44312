package leader

import (
	"context"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// backupTimeout is far beyond what a full database takes on an SD card.
const backupTimeout = 30 * time.Minute

func (l *Leader) takeBackup(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	path, err := l.KeepBackup(ctx)
	if err != nil {
		return "", err
	}
	return l.Self.Get().Name + ":" + path, nil
}

// rolloutView asks each member's etcd itself, since a report may be seconds old.
func (l *Leader) rolloutView(ctx context.Context, t *Term, current snapshot) rollout.View {
	view := rollout.View{
		Nodes: current.rolloutNodes(t.NodeStatuses(current.registry)), Leader: t.self,
		EtcdData: l.Etcd.Get().Data, Serial: current.registry.Revision,
	}
	if len(current.registry.Cluster.Rollout.Upgrades) == 0 {
		return view // No node is about to go down.
	}
	for i, up := range t.Probe(ctx, current.members) {
		if n := slices.IndexFunc(view.Nodes, func(n rollout.Node) bool { return n.ID == current.members[i].Node }); n >= 0 && !up {
			view.Nodes[n].Healthy = false
		}
	}
	return view
}

// recorded returns what etcd alone tells of a node.
func (r snapshot) recorded(record datastore.NodeRecord) rollout.Node {
	member, assigned := wire.Assignment{Members: r.members}.MemberOn(record.ID)
	return rollout.Node{ID: record.ID, Name: record.Name, Arch: record.Arch, Release: record.Release, Member: assigned, Learner: member.Learner, Edge: record.EdgeAddress().IsValid()}
}

// rolloutNodes returns one node for each status. A member whose machine was re-flashed comes last, as one that is down.
func (r snapshot) rolloutNodes(nodeStatuses []wire.PeerStatus) []rollout.Node {
	var nodes []rollout.Node
	for _, seen := range nodeStatuses {
		record, _ := r.registry.Node(seen.ID)
		n := r.recorded(record)
		if !seen.Live() {
			n.Silent = max(time.Since(seen.LostAt), time.Nanosecond)
		} else {
			// The record may be a moment behind or ahead, and Boot must go with the release.
			n.Release, n.Boot, n.Slots = seen.Slots.Running.Release, seen.Boot, seen.Slots
			n.CanLead = seen.CanServe(wire.Assignment{Settings: r.registry.Cluster.Settings})
			n.Healthy = seen.Ready && (!n.Member || seen.APIReady) && !seen.Slots.Trial && r.registry.Cluster.Queue.Of(n.ID).Stage != nodeop.Down && record.Leaving == nil
		}
		nodes = append(nodes, n)
	}
	for _, member := range r.members {
		if _, registered := r.registry.Node(member.Node); !registered {
			nodes = append(nodes, rollout.Node{ID: member.Node, Name: member.Name, Release: r.registry.Cluster.Rollout.Release, Member: true, Silent: time.Nanosecond})
		}
	}
	return nodes
}

func haltedCondition(state rollout.State) health.Condition {
	if state.Halted == "" {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.UpgradeHalted,
		Cause:  "the rollout of " + state.Release.Version + " is halted: " + state.Halted,
		Remedy: "Run `nodeinit rollback`, or `nodeinit upgrade` again once the cause is mended.",
	}
}
