package controlplane

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/rollout"
)

// Remove drains a node and marks it as leaving. From there any leader finishes
// the job: the planner takes its seat, and buryDeparted its name.
func (l *Leader) Remove(ctx context.Context, _ peer.Caller, order peer.NodeOrder) (struct{}, error) {
	o, err := l.inOffice()
	if err != nil {
		return struct{}{}, err
	}
	if registry := o.roll.Get().registry; order.Reset && resetRemoved(registry, order.Name).Alters(registry) {
		return struct{}{}, o.amend(func(r datastore.Registry) datastore.Change { return resetRemoved(r, order.Name) })
	}
	if o.isForeign(ctx, order.Name) {
		return struct{}{}, o.dismissGuest(ctx, order)
	}
	return struct{}{}, l.takeDown(ctx, o, order, checkRemoval, func(record *datastore.NodeRecord, _ peer.Sighting, _ bool) {
		record.Leaving = &datastore.Tombstone{ID: record.ID, Name: record.Name, Reset: order.Reset}
	})
}

// Reboot drains a node and orders it to reboot. Whoever leads when it is Ready again uncordons it.
func (l *Leader) Reboot(ctx context.Context, _ peer.Caller, order peer.NodeOrder) (struct{}, error) {
	o, err := l.inOffice()
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, l.takeDown(ctx, o, order, checkReboot, func(record *datastore.NodeRecord, node peer.Sighting, cordoned bool) {
		record.EndBoot, record.Uncordon = node.Boot, record.Uncordon || cordoned
	})
}

// downView is what decides whether a node may go down.
type downView struct {
	order peer.NodeOrder
	node  peer.Sighting
	nodes []peer.Sighting
	// voters are all of them; staying are those that are up, and not about to go down.
	voters, staying []peer.Member
}

func (l *Leader) takeDown(ctx context.Context, o *office, order peer.NodeOrder, check func(downView) error,
	mark func(record *datastore.NodeRecord, node peer.Sighting, cordoned bool),
) (err error) {
	l.ordering.Lock()
	defer l.ordering.Unlock()
	view, err := o.checkedView(ctx, order, check)
	if err != nil {
		return err
	}
	cordoned := false
	// Pods on a silent node never finish stopping; deleting its Node ends them.
	if view.node.Live() && !order.Force {
		var client *kube.Client
		if client, err = o.kubernetes(new(kube.Session)); err != nil {
			return err
		}
		cordoned, err = client.Drain(ctx, order.Name)
		defer func() {
			if err != nil && cordoned {
				err = errors.Join(err, client.Cordon(context.WithoutCancel(ctx), order.Name, false))
			}
		}()
		if err != nil {
			return fmt.Errorf("%s stays, because it could not be drained (--force skips that): %w", order.Name, err)
		}
		// A drain takes a while, and another voter may have failed meanwhile.
		if view, err = o.checkedView(ctx, order, check); err != nil {
			return err
		}
	}
	return o.amendNode(view.node.ID, func(record *datastore.NodeRecord) { mark(record, view.node, cordoned) })
}

func (o *office) checkedView(ctx context.Context, order peer.NodeOrder, check func(downView) error) (downView, error) {
	if err := o.refresh(); err != nil {
		return downView{}, err
	}
	current := o.roll.Get()
	view := downView{order: order, nodes: o.attendance(current.registry), voters: current.assignmentOf(o.self).Voters()}
	i := slices.IndexFunc(view.nodes, func(n peer.Sighting) bool { return n.Name == order.Name })
	if i < 0 {
		return view, peer.BadRequest("there is no node named %q; `nodeinit status` lists them", order.Name)
	}
	view.node = view.nodes[i]
	for i, up := range o.probe(ctx, view.voters) {
		record, _ := current.registry.Node(view.voters[i].Node)
		if up && record.ID != view.node.ID && record.EndBoot == "" && record.Leaving == nil && current.registry.Cluster.Rollout.MoveOf(record.ID).Stage != rollout.Boot {
			view.staying = append(view.staying, view.voters[i])
		}
	}
	return view, check(view)
}

func (v downView) votes() bool {
	return slices.ContainsFunc(v.voters, func(m peer.Member) bool { return m.Node == v.node.ID })
}

// needStaying refuses if too few other voters stay, and names those that do not.
func (v downView) needStaying(needed int) error {
	if len(v.staying) >= needed {
		return nil
	}
	var away []string
	for _, voter := range v.voters {
		if voter.Node != v.node.ID && !slices.Contains(v.staying, voter) {
			away = append(away, voter.Name)
		}
	}
	if len(away) == 0 {
		return peer.BadRequest("without %s the cluster would lose its quorum; add a machine first", v.node.Name)
	}
	return peer.BadRequest("without %s the cluster would lose its quorum; bring back %s first", v.node.Name, strings.Join(away, " and "))
}

func checkRemoval(v downView) error {
	if v.order.Reset && !v.order.Force && len(v.node.Volumes) > 0 {
		return peer.BadRequest("%s has local volumes, which a reset would wipe; delete their claims first, or add --force", v.node.Name)
	}
	if !v.votes() {
		return nil
	}
	if len(v.voters) > 1 {
		return v.needStaying((len(v.voters)-1)/2 + 1)
	}
	if !slices.ContainsFunc(v.nodes, func(n peer.Sighting) bool {
		return n.ID != v.node.ID && n.Live() && n.Full && n.Fitness.Role.MayVote()
	}) {
		return peer.BadRequest("%s is the only voter, so the cluster would lose its quorum; add a machine that may vote first", v.node.Name)
	}
	return nil
}

func checkReboot(v downView) error {
	switch {
	case !v.node.Live():
		return peer.BadRequest("%s does not answer, so it cannot be told to reboot", v.node.Name)
	case !v.votes() || len(v.voters) == 1 && v.order.Force:
		return nil
	case len(v.voters) == 1:
		return peer.BadRequest("%s is the only voter, so the cluster would be without its quorum until it is back; add --force to accept that", v.node.Name)
	}
	return v.needStaying(len(v.voters)/2 + 1)
}

// buryDeparted ends the records of leaving nodes that have no seat left.
func buryDeparted(registry datastore.Registry, members []peer.Member) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	for _, record := range registry.Nodes {
		if record.Leaving != nil && !slices.ContainsFunc(members, func(m peer.Member) bool { return m.Node == record.ID }) {
			change.Delete = []cluster.NodeID{record.ID}
			change.Cluster.Removed = append(slices.Clone(registry.Cluster.Removed), *record.Leaving)
			break
		}
	}
	return change
}

// resetRemoved turns the last removal of a name into a reset, unless the name is in use again.
func resetRemoved(registry datastore.Registry, name string) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	if _, inUse := registry.Named(name); inUse {
		return change
	}
	for i, tombstone := range slices.Backward(registry.Cluster.Removed) {
		if tombstone.Name == name {
			change.Cluster.Removed = slices.Clone(registry.Cluster.Removed)
			change.Cluster.Removed[i].Reset = true
			break
		}
	}
	return change
}

func (o *office) finishReboot(ctx context.Context, client *kube.Client, record datastore.NodeRecord) error {
	if record.Uncordon {
		if err := client.Cordon(ctx, record.Name, false); err != nil {
			return err
		}
	}
	slog.Info("a node is back from its reboot", "name", record.Name)
	return o.amendNode(record.ID, func(r *datastore.NodeRecord) { r.EndBoot, r.Uncordon = "", false })
}
