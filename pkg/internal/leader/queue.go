package leader

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// runQueue is the only place where the leader takes a node down. The operator's orders and the
// upgrade are planned on one snapshot and stored in one write, so they cannot both spend the quorum.
func (l *Leader) runQueue(ctx context.Context, t *Term) error {
	defer l.RolloutHealth.Clear()
	var (
		session kube.Session
		// backup is kept until it has been stored, since each new one pushes an earlier one out.
		backup string
		clock  stageClock
	)
	for {
		current, changed := t.snapshot.Watch()
		_, news := t.news.Watch()
		state, queue := current.registry.Cluster.Rollout, current.registry.Cluster.Queue
		l.RolloutHealth.Set(haltedCondition(state))
		var backupErr error
		if !state.WantsBackup() {
			backup = ""
		} else if backup == "" {
			backup, backupErr = l.takeBackup(ctx)
		}
		forOrders, forUpgrade := t.drainAndUncordon(ctx, &session, current)

		var duties map[cluster.NodeID]cluster.Duties
		for _, hooks := range l.Hooks {
			if hooks.Duties != nil && len(queue)+len(state.Upgrades) > 0 {
				duties = hooks.Duties(ctx, t)
			}
		}

		t.ordersInStage.Set(clock.read(queue))
		orders := nodeop.Next(queue, nodeop.View{Nodes: t.queueNodes(ctx, current), Duties: duties, Chores: forOrders, InStage: t.ordersInStage.Get()})
		view := l.rolloutView(ctx, t, current)
		view.Chores, view.Duties, view.Backup, view.BackupErr, view.Busy = forUpgrade, duties, backup, backupErr, orders.Busy
		upgrade := rollout.Next(state, view)
		t.ordersWaiting.Set(orders.Waiting)
		t.rolloutWaiting.Set(upgrade.Waiting)
		if err := t.takeStep(ctx, current, upgrade, orders.Queue); err != nil && !errors.Is(err, datastore.ErrChanged) {
			t.rolloutWaiting.Set("the leader cannot take the next step: " + err.Error())
		}

		pause := 10 * time.Second
		if state.Active && state.Halted == "" || len(state.Upgrades) > 0 || orders.Busy != "" || len(orders.Waiting) > 0 {
			pause = time.Second
		}
		if !watch.Wait(ctx, pause, changed, news) {
			return nil
		}
	}
}

func (t *Term) takeStep(ctx context.Context, current snapshot, upgrade rollout.Step, queue nodeop.Queue) error {
	if stored := current.registry.Cluster; !reflect.DeepEqual(upgrade.State, stored.Rollout) || !slices.Equal(queue, stored.Queue) {
		if err := t.storePlan(current, upgrade.State, queue); err != nil {
			return err
		}
	}
	if heir, found := current.assignmentOf(t.self).MemberOn(upgrade.HandOver); found {
		slog.Info("handing over the lead before an upgrade", "to", heir.Name)
		return t.store.HandOver(ctx, heir.ID)
	}
	return nil
}

// storePlan fails if anything that was planned on has changed since.
func (t *Term) storePlan(planned snapshot, state rollout.State, queue nodeop.Queue) error {
	stale := false
	err := t.Amend(func(r datastore.Registry) datastore.Change {
		if stale = r.Revision != planned.registry.Revision || !slices.Equal(t.snapshot.Get().members, planned.members); stale {
			return datastore.Change{Cluster: r.Cluster}
		}
		r.Cluster.Rollout, r.Cluster.Queue = state, queue
		return giveNames(r, markLeaving(r))
	})
	if err == nil && stale {
		return datastore.ErrChanged
	}
	if err != nil {
		return err
	}
	t.recordRollout(planned, state)
	t.recordOrders(planned, queue)
	return nil
}

// drainAndUncordon makes one try at each drain and uncordon that is due.
func (t *Term) drainAndUncordon(ctx context.Context, session *kube.Session, current snapshot) (forOrders map[int64]error, forUpgrade map[cluster.NodeID]error) {
	try := func(id cluster.NodeID, chore func(NodeAPI, datastore.NodeRecord) error) error {
		record, registered := current.registry.Node(id)
		client, err := t.connect(t, session)
		if err != nil || !registered {
			return err
		}
		return chore(client, record)
	}
	uncordon := func(client NodeAPI, record datastore.NodeRecord) error { return client.Uncordon(ctx, record.Name) }
	empty := func(client NodeAPI, record datastore.NodeRecord) error {
		return client.DrainForRemoval(ctx, record.Name)
	}
	beforeReboot := func(client NodeAPI, record datastore.NodeRecord) error {
		if !current.registry.Cluster.Rollout.Evicts(record.ID, current.rolloutNodes(t.NodeStatuses(current.registry))) {
			return nil
		}
		return client.DrainForReboot(ctx, record.Name, len(current.members) > 1 && current.recorded(record).Member)
	}

	forOrders, forUpgrade = map[int64]error{}, map[cluster.NodeID]error{}
	for _, op := range current.registry.Cluster.Queue {
		switch {
		case op.Stage == nodeop.Uncordoning:
			forOrders[op.ID] = try(op.Node, uncordon)
		case op.Renames():
			forOrders[op.ID] = try(op.Node, func(client NodeAPI, _ datastore.NodeRecord) error { return t.finishRename(ctx, client, op) })
		// A renamed node is a new one to Kubernetes, so no pod can stay.
		case op.Stage == nodeop.Draining && !op.Kind.Removes() && op.Kind != nodeop.Rename:
			forOrders[op.ID] = try(op.Node, beforeReboot)
		case op.Stage == nodeop.Draining:
			forOrders[op.ID] = try(op.Node, empty)
		}
	}
	for _, move := range current.registry.Cluster.Rollout.Upgrades {
		switch {
		case move.Stage == rollout.Uncordon:
			forUpgrade[move.Node] = try(move.Node, uncordon)
		case move.Stage == rollout.Drain && current.registry.Cluster.Rollout.Options.Force:
			forUpgrade[move.Node] = nil
		case move.Stage == rollout.Drain:
			forUpgrade[move.Node] = try(move.Node, beforeReboot)
		}
	}
	return forOrders, forUpgrade
}

// drains reports whether anything stored may have cordoned a node.
func (r snapshot) drains(record datastore.NodeRecord) bool {
	return record.Leaving != nil || r.registry.Cluster.Queue.Of(record.ID).ID != 0 || r.registry.Cluster.Rollout.UpgradeOf(record.ID).ID != 0
}

// queueNodes asks each voter's etcd itself, since a report may be seconds old.
func (t *Term) queueNodes(ctx context.Context, current snapshot) (nodes []nodeop.Node) {
	if len(current.registry.Cluster.Queue) == 0 {
		return nil
	}
	for _, seen := range t.NodeStatuses(current.registry) {
		record, _ := current.registry.Node(seen.ID)
		nodes = append(nodes, nodeop.Node{
			ID: seen.ID, Name: seen.Name, MayVote: seen.Full && seen.Fitness.Role.MayVote(), Boot: seen.Boot,
			// A new leader has yet to hear the others, and must not take that for their silence.
			Live:      time.Since(t.HeardAt(seen.ID)) <= wire.SilentAfter,
			Ready:     seen.Ready && (seen.LocalMember.PeerName == "" || seen.APIReady),
			Upgrading: current.registry.Cluster.Rollout.UpgradeOf(seen.ID).Stage == rollout.Boot, Leaving: record.Leaving != nil,
		})
	}
	voters := current.assignmentOf(t.self).Voters()
	for i, up := range t.Probe(ctx, voters) {
		if n := slices.IndexFunc(nodes, func(n nodeop.Node) bool { return n.ID == voters[i].Node }); n >= 0 {
			nodes[n].Voter, nodes[n].EtcdUp = true, up
		} else {
			nodes = append(nodes, nodeop.Node{ID: voters[i].Node, Name: voters[i].Name, Voter: true}) // Its machine was re-flashed.
		}
	}
	return nodes
}

// stageClock notes when this leader first saw each order as it is now.
type stageClock map[nodeop.Op]time.Time

func (c *stageClock) read(queue nodeop.Queue) map[int64]time.Duration {
	next, ages := stageClock{}, map[int64]time.Duration{}
	for _, op := range queue {
		since, seen := (*c)[op]
		if !seen {
			since = time.Now()
		}
		next[op], ages[op.ID] = since, time.Since(since)
	}
	*c = next
	return ages
}
