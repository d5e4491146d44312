package leader

import (
	"log/slog"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/membership"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

// maxUnread is more events than the timeline keeps.
const maxUnread = 500

// Record says what the cluster has done and why, in the log and in the timeline. It never waits.
func (t *Term) Record(what, why string) {
	slog.Info(what, "why", why)
	select {
	case t.events <- api.Event{Time: time.Now(), What: what, Why: why}:
	default:
	}
}

// Record is the term's, if the node leads.
func (l *Leader) Record(what, why string) {
	if t, err := l.CurrentTerm(); err == nil {
		t.Record(what, why)
	}
}

// Events is for the one add-on that keeps the timeline.
func (t *Term) Events() <-chan api.Event { return t.events }

// Age returns for how long this node has led.
func (t *Term) Age() time.Duration { return time.Since(t.began) }

func (t *Term) recordStep(current snapshot, step membership.Step) {
	record, known := current.registry.Node(step.Node)
	if !known {
		record.Name = "a machine that is gone"
	}
	t.Record(record.Name+map[membership.Action]string{
		membership.AddLearner: " began to copy etcd's data", membership.Promote: " became a voter",
		membership.Remove: " was taken out of etcd", membership.MoveLeader: " was given the lead",
	}[step.Action], step.Reason)
}

func (t *Term) recordOrders(before snapshot, queue nodeop.Queue) {
	former := before.registry.Cluster.Queue
	for _, op := range queue {
		record, _ := before.registry.Node(op.Node)
		order := "the order to " + string(op.Kind.Command()) + " " + record.Name
		switch was := former.ByID(op.ID); {
		case op.Failure != was.Failure:
			t.Record(order+" failed", op.Failure)
		case op.Stage == was.Stage:
		case op.Stage == nodeop.Draining:
			t.Record("draining "+record.Name, order)
		case op.Stage == nodeop.Down:
			t.Record(record.Name+" goes down", order)
		case op.Stage == nodeop.Uncordoning:
			t.Record(record.Name+" is back, and takes pods again", order)
		}
	}
}

func (t *Term) recordRollout(before snapshot, state rollout.State) {
	former, version := before.registry.Cluster.Rollout, state.Release.Version
	switch {
	case state.Halted != "" && former.Halted == "":
		t.Record("the rollout of "+version+" was halted", state.Halted)
	case former.Active && !state.Active:
		t.Record("the cluster runs "+version, "every node that answers has it")
	case former.Backup == "" && state.Backup != "":
		t.Record("took the backup "+state.Backup, "the rollout of "+version+" begins")
	}
	for _, move := range state.Upgrades {
		record, _ := before.registry.Node(move.Node)
		step := map[rollout.Stage]string{rollout.Write: " writes its idle slot", rollout.Drain: " is drained", rollout.Boot: " reboots", rollout.Uncordon: " takes pods again"}[move.Stage]
		if move.Stage != former.UpgradeOf(move.Node).Stage {
			t.Record(record.Name+step, "it moves to "+move.Version)
		}
	}
}
