package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"net/url"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

// Upgrade checks an order, and unless it is a dry run stores it. Any leader carries on from there.
func (l *Leader) Upgrade(ctx context.Context, order rollout.Order, dryRun bool) (rollout.Plan, error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return rollout.Plan{}, err
	}
	for {
		if err := t.refresh(); err != nil {
			return rollout.Plan{}, err
		}
		current := t.snapshot.Get()
		plan, err := rollout.Accept(current.registry.Cluster.Rollout, l.rolloutView(ctx, t, current), order)
		err = cmp.Or(err, checkKeys(current.registry.Trust.Rotation, plan.State.Release))
		for _, hooks := range l.Hooks {
			if err == nil && hooks.CheckRelease != nil {
				err = hooks.CheckRelease(ctx, t, plan.State.Release)
			}
		}
		if err != nil {
			return plan, rpc.BadRequest("%v", err)
		}
		if dryRun {
			return plan, nil
		}
		if err := t.storePlan(current, plan.State, current.registry.Cluster.Queue); !errors.Is(err, datastore.ErrChanged) || ctx.Err() != nil {
			return plan, err
		}
	}
}

func checkKeys(keys rotation.State, to cluster.Release) error {
	switch {
	case keys.Token != "" && to.IsFirst():
		return fmt.Errorf("the cluster's keys have been rotated, and %s could read none of its Secrets", to.Version)
	case keys.Step != rotation.Done:
		return errors.New("the cluster is replacing its keys; wait for that")
	}
	return nil
}

// Rollout returns the state of the rollout, its nodes, and what it waits for.
func (l *Leader) Rollout() (_ rollout.State, _ []rollout.Node, waiting string) {
	t, err := l.CurrentTerm()
	if err != nil {
		return rollout.State{}, nil, ""
	}
	current := t.snapshot.Get()
	return current.registry.Cluster.Rollout, current.rolloutNodes(t.NodeStatuses(current.registry)), t.rolloutWaiting.Get()
}

// Sources spreads the load, and spares etcd's disks if it can.
func (l *Leader) Sources(_ context.Context, _ rpc.Caller, query url.Values) (addresses []netip.Addr, _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return nil, err
	}
	current := t.snapshot.Get()
	holders := rollout.Sources(current.rolloutNodes(t.NodeStatuses(current.registry)), query.Get("digest"))
	rand.Shuffle(len(holders), func(i, j int) { holders[i], holders[j] = holders[j], holders[i] })
	slices.SortStableFunc(holders, func(a, b rollout.Node) int { return cluster.TrueFirst(b.Member, a.Member) })
	for _, holder := range holders {
		if record, _ := current.registry.Node(holder.ID); record.Address.IsValid() && !record.EdgeAddress().IsValid() {
			addresses = append(addresses, record.Address)
		}
	}
	return addresses, nil
}
