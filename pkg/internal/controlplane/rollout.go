package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/health"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

// backupTimeout is far beyond what a full database takes on an SD card.
const backupTimeout = 30 * time.Minute

// rollOut gathers what the rollout's planner needs to know, and takes its steps.
func (l *Leader) rollOut(ctx context.Context, o *office) error {
	defer l.RolloutHealth.Clear()
	var session kube.Session
	// backup is kept until it has been stored, since each new one pushes an earlier one out.
	var backup string
	for {
		current, changed := o.roll.Watch()
		_, news := o.news.Watch()
		state := current.registry.Cluster.Rollout
		l.RolloutHealth.Set(haltedCondition(state))
		var backupErr error
		if !state.WantsBackup() {
			backup = ""
		} else if backup == "" {
			backup, backupErr = l.takeBackup(ctx)
		}
		if err := l.stepRollout(ctx, o, current, o.doChores(ctx, &session, current), backup, backupErr); err != nil && !errors.Is(err, datastore.ErrChanged) {
			o.rolloutWaiting.Set("the leader cannot take the next step: " + err.Error())
		}
		pause := 10 * time.Second
		if state.Active && state.Halted == "" || len(state.Moves) > 0 {
			pause = time.Second
		}
		if !watch.Wait(ctx, pause, changed, news) {
			return nil
		}
	}
}

func (l *Leader) takeBackup(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, backupTimeout)
	defer cancel()
	path, err := l.KeepBackup(ctx)
	if err != nil {
		return "", err
	}
	return l.Self.Get().Name + ":" + path, nil
}

func (l *Leader) stepRollout(ctx context.Context, o *office, current roll, chores map[cluster.NodeID]error, backup string, backupErr error) error {
	// `node reboot` and `node remove` judge the quorum too.
	if !l.ordering.TryLock() {
		return nil
	}
	defer l.ordering.Unlock()
	state, view := current.registry.Cluster.Rollout, l.rolloutView(ctx, o, current)
	view.Chores, view.Backup, view.BackupErr = chores, backup, backupErr
	step := rollout.Next(state, view)
	o.rolloutWaiting.Set(step.Waiting)
	if !reflect.DeepEqual(step.State, state) {
		if err := o.storeRollout(current, step.State); err != nil {
			return err
		}
	}
	if heir, found := current.assignmentOf(o.self).MemberOn(step.HandOver); found {
		slog.Info("handing over the lead before an upgrade", "to", heir.Name)
		return o.store.HandOver(ctx, heir.ID)
	}
	return nil
}

// storeRollout fails if anything that the state was planned on has changed since.
func (o *office) storeRollout(planned roll, state rollout.State) error {
	stale := false
	err := o.amend(func(r datastore.Registry) datastore.Change {
		if stale = r.Revision != planned.registry.Revision || !slices.Equal(o.roll.Get().members, planned.members); !stale {
			r.Cluster.Rollout = state
		}
		return datastore.Change{Cluster: r.Cluster}
	})
	if err == nil && stale {
		return datastore.ErrChanged
	}
	if err == nil {
		logRollout(planned, state)
	}
	return err
}

func logRollout(before roll, state rollout.State) {
	former := before.registry.Cluster.Rollout
	if state.Release.Version != former.Release.Version || state.Active != former.Active {
		slog.Info("the cluster's release", "version", state.Release.Version, "underWay", state.Active)
	}
	for _, move := range state.Moves {
		if record, _ := before.registry.Node(move.Node); move != former.MoveOf(move.Node) {
			slog.Info("moving a node", "name", record.Name, "version", move.Version, "stage", string(move.Stage))
		}
	}
}

// doChores makes one try at each stage that is the leader's to carry out.
func (o *office) doChores(ctx context.Context, session *kube.Session, current roll) map[cluster.NodeID]error {
	state, results := current.registry.Cluster.Rollout, map[cluster.NodeID]error{}
	for _, move := range state.Moves {
		record, registered := current.registry.Node(move.Node)
		if !registered || move.Stage != rollout.Drain && move.Stage != rollout.Reopen {
			continue
		}
		client, err := o.kubernetes(session)
		switch {
		case err != nil:
		case move.Stage == rollout.Reopen:
			err = client.Reopen(ctx, record.Name)
		case state.Evicts(move.Node, current.rolloutNodes(o.attendance(current.registry))):
			err = client.Vacate(ctx, record.Name, len(current.members) > 1 && current.recorded(record).Member)
		}
		results[move.Node] = err
	}
	return results
}

// rolloutView asks each member's etcd itself, since a report may be seconds old.
func (l *Leader) rolloutView(ctx context.Context, o *office, current roll) rollout.View {
	view := rollout.View{
		Nodes: current.rolloutNodes(o.attendance(current.registry)), Leader: o.self,
		EtcdData: l.Etcd.Get().Data, Serial: current.registry.Revision,
	}
	if len(current.registry.Cluster.Rollout.Moves) == 0 {
		return view // No node is about to go down.
	}
	for i, up := range o.probe(ctx, current.members) {
		if n := slices.IndexFunc(view.Nodes, func(n rollout.Node) bool { return n.ID == current.members[i].Node }); n >= 0 && !up {
			view.Nodes[n].Healthy = false
		}
	}
	return view
}

// recorded returns what etcd alone tells of a node.
func (r roll) recorded(record datastore.NodeRecord) rollout.Node {
	member, assigned := peer.Assignment{Members: r.members}.MemberOn(record.ID)
	return rollout.Node{ID: record.ID, Name: record.Name, Arch: record.Arch, Release: record.Release, Member: assigned, Learner: member.Learner, Edge: record.EdgeAddress().IsValid()}
}

// rolloutNodes returns one node for each of the attendance. A seat whose machine was re-flashed comes last, as one that is down.
func (r roll) rolloutNodes(attendance []peer.Sighting) []rollout.Node {
	var nodes []rollout.Node
	for _, seen := range attendance {
		record, _ := r.registry.Node(seen.ID)
		n := r.recorded(record)
		if !seen.Live() {
			n.Silent = max(time.Since(seen.LostAt), time.Nanosecond)
		} else {
			// The record may be a moment behind or ahead, and Boot must go with the release.
			n.Release, n.Boot, n.Slots = seen.Slots.Running.Release, seen.Boot, seen.Slots
			n.CanLead = canServe(seen.Report, peer.Assignment{Settings: r.registry.Cluster.Settings})
			n.Healthy = seen.Ready && (!n.Member || seen.APIReady) && !seen.Slots.Trial && record.EndBoot == "" && record.Leaving == nil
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
