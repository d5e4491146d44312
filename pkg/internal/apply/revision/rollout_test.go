package revision

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// rollingOut has the voter a and the worker w, which had the state before and have read the next.
func rollingOut(wanted digests, needs wire.Disruption) (State, View) {
	before := founded(false, digests{ssh: "revoked"}).Join(holder("w"), cardOf(digests{ssh: "revoked"}))
	s := before.ForAll(wanted, nil, Revision{})
	v := View{Serial: 7, Nodes: []Node{{ID: "a", Name: "a", Full: true, Voter: true, Leads: true, Ready: true}, {ID: "w", Name: "w", Ready: true}}}
	for i, n := range v.Nodes {
		v.Nodes[i].Config = wire.ConfigStatus{Stage: wire.ConfigIdle, Has: before.Target(n.ID), Next: s.Target(n.ID), Needs: needs}
	}
	return s.RollOut(before, v.Nodes), v
}

func TestAWorkerTokenCannotKeepAKeyFromBeingRevoked(t *testing.T) {
	for _, lie := range []func(*wire.ConfigStatus){
		func(c *wire.ConfigStatus) { c.Refused = wire.ConfigRefusal{Digest: c.Next, Revision: 2} },
		func(c *wire.ConfigStatus) { c.Needs = wire.NeedsReboot },
		func(c *wire.ConfigStatus) { c.Next = "" },
	} {
		s, v := rollingOut(digests{}, wire.NeedsNothing)
		lie(&v.Nodes[1].Config)
		for _, v.Idle = range []time.Duration{0, 5 * time.Second, 10 * time.Second, 2 * time.Hour} {
			step := Next(s, v)
			if s = step.State; step.Orders["a"].Go {
				v.Nodes[0].Config.Has = step.Orders["a"].Digest
			}
		}
		if s.Shared[ssh] != "" || s.Rollout != nil || v.Nodes[0].Config.Has != s.Target("a") {
			t.Errorf("after %+v it is %+v", v.Nodes[1].Config, s)
		}
	}
}

func TestARebootEndsItsTurnThoughTheNodeIsNotReadyAndOneThatIsOverBlocksNoOther(t *testing.T) {
	s, v := rollingOut(digests{ssh: "revoked", keys.Subnet: "s"}, wire.NeedsReboot)
	s = Next(s, v).State
	w := &v.Nodes[1]
	w.Config.Stage, w.Boot, v.Queue = wire.ConfigStaged, "second", nodeop.Queue{{ID: 1, Node: "w", Kind: nodeop.Reboot, Stage: nodeop.Down, EndBoot: "first"}}
	step := Next(s, v)
	if step.Queue.Of("w").ID != v.Serial {
		t.Fatalf("the queue is %+v", step.Queue)
	}
	w.Config, w.Ready, v.Queue = wire.ConfigStatus{Stage: wire.ConfigIdle, Has: s.Target("w")}, false, step.Queue
	if turn := Next(step.State, v).State.Turn; turn.Node != "a" {
		t.Errorf("the turn is %+v", turn)
	}
}

func TestAMachineThatCannotBeDrainedToCatchUpIsLeftAloneUntilTheNextApply(t *testing.T) {
	wanted := digests{keys.Subnet: "s"}
	s, v := rollingOut(wanted, wire.NeedsReboot)
	s.Rollout, v.Nodes[0].Config.Has, v.Nodes[1].Config.Stage = nil, s.Target("a"), wire.ConfigStaged
	s = Next(Next(s, v).State, v).State
	v.Queue = nodeop.Queue{{ID: v.Serial, Node: "w", Stage: nodeop.Failed, Failure: "a budget is in the way"}}
	s, v.Queue = Next(s, v).State, nil
	if step := Next(s, v); step.State.Turn.Node != "" || step.Waiting != "" || !strings.Contains(step.Orders["w"].Unmet, "a budget") {
		t.Errorf("got %+v", step)
	}
	if turn := Next(s.ForAll(wanted, nil, Revision{}), v).State.Turn; turn.Node != "w" {
		t.Errorf("after an apply the turn is %+v", turn)
	}
}

func TestAnotherMachinesCardMakesNoneTryAgain(t *testing.T) {
	s, v := rollingOut(digests{keys.Subnet: "s"}, wire.NeedsReboot)
	s.Rollout, v.Nodes[0].Config.Refused = nil, wire.ConfigRefusal{Digest: s.Target("a"), Revision: s.Number}
	s = s.Edit(holder("w"), cardOf(digests{labels: "l"}, labels), false, Revision{})
	if order := Next(s, v).Orders["a"]; !v.Nodes[0].Config.Refused.Answers(order) {
		t.Errorf("got %+v", order)
	}
}
