package leader

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

var errLeadLost = errors.New("the leader changed while the order waited; it may stand, and `nodeinit status` shows that")

// Remove returns once the node is drained and marked as leaving. From there any leader
// finishes the job: the planner takes it out of etcd, and finishRemovals frees its name.
func (l *Leader) Remove(ctx context.Context, _ rpc.Caller, order wire.NodeOrder) (none struct{}, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	for _, hooks := range l.Hooks {
		if hooks.Remove != nil {
			if handled, err := hooks.Remove(ctx, t, order); handled {
				return none, err
			}
		}
	}
	if !order.Reset {
		return none, t.order(ctx, nodeop.Remove, order)
	}
	if !order.Force {
		if err := t.checkWipe(ctx, order.Name); err != nil {
			return none, err
		}
	}
	if _, removed := lastRemoval(t.Registry(), order.Name); removed {
		return none, t.Amend(func(r datastore.Registry) datastore.Change { return resetRemoved(r, order) })
	}
	return none, t.order(ctx, nodeop.Reset, order)
}

// Reboot returns once the node is drained and told to reboot. Whoever leads when it is Ready again uncordons it.
func (l *Leader) Reboot(ctx context.Context, _ rpc.Caller, order wire.NodeOrder) (none struct{}, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	return none, t.order(ctx, nodeop.Reboot, order)
}

// overdueAfter is more than the slowest machine takes to reboot.
const overdueAfter = 15 * time.Minute

// OrderFor returns the order that is under way for a node, or nil.
func (l *Leader) OrderFor(id cluster.NodeID) *api.Order {
	t, err := l.CurrentTerm()
	if err != nil {
		return nil
	}
	op := t.Registry().Cluster.Queue.Latest(id)
	if op.ID == 0 {
		return nil
	}
	return &api.Order{
		Action: api.NodeAction(op.Kind.Command()), Stage: string(op.Stage), Waiting: t.ordersWaiting.Get()[op.ID],
		ForAll: op.Kind == nodeop.Halt, Overdue: t.ordersInStage.Get()[op.ID] > overdueAfter,
	}
}

// order queues an order, and waits until its node goes down. A caller that hangs up before that withdraws it.
func (t *Term) order(ctx context.Context, kind nodeop.Kind, order wire.NodeOrder) error {
	var op nodeop.Op
	var refusal error
	err := t.Amend(func(r datastore.Registry) datastore.Change {
		record, known := r.Named(order.Name)
		if refusal = checkOrder(kind, order, record, r); known && refusal == nil {
			op = nodeop.Op{ID: r.Revision, Node: record.ID, Kind: kind, NoDrain: order.NoDrain || order.Force, Force: order.Force}
			if kind == nodeop.Rename {
				op.OldName, op.NewName = order.Name, order.NewName
			}
			r.Cluster.Queue = r.Cluster.Queue.Add(op)
		}
		return datastore.Change{Cluster: r.Cluster}
	})
	if err = cmp.Or(err, refusal); err != nil {
		return err
	}
	if op.ID == 0 {
		return rpc.BadRequest("there is no node named %q; `nodeinit status` lists them", order.Name)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	_, err = t.snapshot.Await(ctx, func(r snapshot) bool {
		now := r.registry.Cluster.Queue.ByID(op.ID)
		return now.Stage != nodeop.Waiting && now.Stage != nodeop.Draining
	})
	// Whatever ended the wait, the order may have got through: a leader's own reboot ends its term.
	switch now := t.Registry().Cluster.Queue.ByID(op.ID); {
	case now.Failure != "":
		return rpc.BadRequest("%s", now.Failure)
	case now.Stage != nodeop.Waiting && now.Stage != nodeop.Draining:
		return nil
	case t.ctx.Err() != nil:
		return errLeadLost
	}
	return errors.Join(err, t.Amend(func(r datastore.Registry) datastore.Change {
		r.Cluster.Queue = r.Cluster.Queue.Withdraw(op.ID)
		return datastore.Change{Cluster: r.Cluster}
	}))
}

// checkOrder refuses what the records speak against. The first release takes any order that it does not know for a reboot.
func checkOrder(kind nodeop.Kind, order wire.NodeOrder, record datastore.NodeRecord, r datastore.Registry) error {
	i := slices.IndexFunc(r.Nodes, func(n datastore.NodeRecord) bool {
		return n.IsOfFirstRelease() && (kind == nodeop.Shutdown && n.ID == record.ID || kind == nodeop.Rename && (n.Full || n.ID == record.ID))
	})
	switch {
	case i >= 0:
		return rpc.BadRequest("%s runs a release without this order; upgrade it first", r.Nodes[i].Name)
	case kind == nodeop.Rename:
		return checkRename(order.NewName, record, r)
	}
	return nil
}

// markLeaving returns the change that hands the queue's removals on to the planner of the voters.
func markLeaving(registry datastore.Registry) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	for _, op := range registry.Cluster.Queue {
		record, known := registry.Node(op.Node)
		tombstone := datastore.Tombstone{ID: record.ID, Name: record.Name, Reset: op.Kind == nodeop.Reset, Force: op.Kind == nodeop.Reset && op.Force}
		if known && op.Leaves() && (record.Leaving == nil || *record.Leaving != tombstone) {
			record.Leaving = &tombstone
			change.Put = append(change.Put, record)
		}
	}
	return change
}

// finishRemovals ends the records of leaving nodes that have left etcd.
func finishRemovals(registry datastore.Registry, members []wire.Member) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	for _, record := range registry.Nodes {
		if record.Leaving != nil && !slices.ContainsFunc(members, func(m wire.Member) bool { return m.Node == record.ID }) {
			change.Delete = []cluster.NodeID{record.ID}
			change.Cluster.Removed = append(slices.Clone(registry.Cluster.Removed), *record.Leaving)
			break
		}
	}
	return change
}

// lastRemoval finds a name's latest tombstone, unless the name is in use again.
func lastRemoval(registry datastore.Registry, name string) (index int, found bool) {
	if _, inUse := registry.Named(name); inUse {
		return 0, false
	}
	for i, tombstone := range slices.Backward(registry.Cluster.Removed) {
		if tombstone.Name == name {
			return i, true
		}
	}
	return 0, false
}

// resetRemoved turns a removal into a reset.
func resetRemoved(registry datastore.Registry, order wire.NodeOrder) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	if i, found := lastRemoval(registry, order.Name); found {
		change.Cluster.Removed = slices.Clone(registry.Cluster.Removed)
		change.Cluster.Removed[i].Reset, change.Cluster.Removed[i].Force = true, order.Force
	}
	return change
}
