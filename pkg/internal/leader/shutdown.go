package leader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// returnWithin is how long a shutdown of the cluster waits for a machine that is rebooting.
const returnWithin = 3 * time.Minute

// Shutdown is Reboot for a machine that stays off. It is opened to pods again when somebody has switched it on.
func (l *Leader) Shutdown(ctx context.Context, _ rpc.Caller, order wire.NodeOrder) (none struct{}, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	return none, t.order(ctx, nodeop.Shutdown, order)
}

// Halt orders the whole cluster off, and names the machines that may stay on against its will.
// Edge nodes stay on by design, since nobody may be there to switch them on again.
func (l *Leader) Halt(ctx context.Context, _ rpc.Caller, _ struct{}) (missed []string, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return nil, err
	}
	// The order holds for one boot, so each machine must have said which it is in.
	for began := time.Now(); time.Since(began) < returnWithin; {
		registry := t.Registry()
		if !slices.ContainsFunc(t.NodeStatuses(registry), func(n wire.PeerStatus) bool { return isUnderWay(n, registry) }) {
			break
		}
		if !watch.Wait(ctx, 200*time.Millisecond) || t.ctx.Err() != nil {
			return nil, cmp.Or[error](ctx.Err(), rpc.ErrNotLeader)
		}
	}
	err = t.Amend(func(r datastore.Registry) datastore.Change {
		var nodes []nodeop.Node
		missed = nil
		for _, seen := range t.NodeStatuses(r) {
			switch record, _ := r.Node(seen.ID); {
			case record.EdgeAddress().IsValid() || record.Leaving != nil:
			case isUnderWay(seen, r) || seen.Live() && record.IsOfFirstRelease():
				missed = append(missed, seen.Name)
			case seen.Live():
				nodes = append(nodes, nodeop.Node{ID: seen.ID, Boot: seen.Boot})
			}
		}
		r.Cluster.Queue = r.Cluster.Queue.Halted(r.Revision, nodes)
		return datastore.Change{Cluster: r.Cluster}
	})
	return missed, err
}

// isUnderWay is true of a machine that is rebooting, or that a new leader has yet to hear from.
func isUnderWay(n wire.PeerStatus, r datastore.Registry) bool {
	op, upgrade := r.Cluster.Queue.Of(n.ID), r.Cluster.Rollout.UpgradeOf(n.ID)
	reboots := op.EndBoot != "" && op.Stage == nodeop.Down && !op.Kind.PowersOff()
	if n.Live() {
		return reboots && op.EndBoot == n.Boot || upgrade.Stage == rollout.Boot && n.Slots.Running.Version != upgrade.Version
	}
	return time.Since(n.LostAt) < wire.SilentAfter || (reboots || upgrade.Stage == rollout.Boot) && time.Since(n.LostAt) < 5*returnWithin
}
