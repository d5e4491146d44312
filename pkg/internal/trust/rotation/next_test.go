package rotation

import (
	"reflect"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// atEndOf has the members a, b and c, of which a leads, and the worker w. All are through a step.
func atEndOf(step Step) (State, View) {
	_, goal := step.phases()
	v := View{Leader: "a"}
	for _, name := range []string{"a", "b", "c", "w"} {
		member := name != "w"
		v.Nodes = append(v.Nodes, Node{
			ID: cluster.NodeID(name), Name: name, Member: member, EtcdUp: member, CanLead: member, Issuer: "new",
			Keys: wire.KeyStatus{Standing: pki.Standing{Token: "new", Count: 2, Phase: goal}, Settled: true},
		})
	}
	return State{Token: "new", Count: 2, Step: step, Unswept: true}, v
}

func TestWhatAStepWaitsFor(t *testing.T) {
	const a, b, c, w = 0, 1, 2, 3
	for name, test := range map[string]struct {
		step           Step
		change         func(v *View)
		waiting        string
		turn, handOver cluster.NodeID
	}{
		"nothing": {step: Trust, change: func(*View) {}, waiting: "the next step"},
		"a follower before the leader": {step: Trust, waiting: "c to restart its control plane", turn: "c",
			change: func(v *View) { v.Nodes[a].Keys.Phase, v.Nodes[c].Keys.Phase = pki.Held, pki.Held }},
		"the leader": {step: Trust, waiting: "a to pass the lead on", handOver: "c",
			change: func(v *View) { v.Nodes[a].Keys.Phase, v.Nodes[b].CanLead = pki.Held, false }},
		"a leader without an heir": {step: Trust, waiting: "a to restart its control plane", turn: "a",
			change: func(v *View) { v.Nodes[a].Keys.Phase, v.Nodes[b].CanLead, v.Nodes[c].CanLead = pki.Held, false, false }},
		"a member that is being rebooted": {step: Sign, waiting: "c to be ready",
			change: func(v *View) { v.Nodes[b].Keys.Phase, v.Nodes[c].Busy = pki.Trusted, true }},
		"a member that is off": {step: Sign, waiting: "the next step",
			change: func(v *View) { v.Nodes[b] = Node{Member: true, Silent: wire.SilentAfter} }},
		"a member that is not heard yet": {step: Sign, waiting: "the new leader to hear from every machine",
			change: func(v *View) { v.Nodes[b] = Node{ID: "b", Member: true, Silent: time.Second} }},
		"a member without its daemon": {step: Sign, waiting: "b, whose etcd answers and whose daemon does not: reboot it or switch it off",
			change: func(v *View) { v.Nodes[b].Silent = time.Hour }},
		"a newcomer that lacks the former tokens": {step: Trust, waiting: "b to take the new token",
			change: func(v *View) { v.Nodes[b].Keys.Standing = pki.Standing{Token: "new", Count: 1, Phase: pki.Alone} }},
		"a worker": {step: Renew, waiting: "w to follow",
			change: func(v *View) { v.Nodes[w].Issuer = "" }},
		"a worker that has had its time": {step: Renew, waiting: "the Secrets to be rewritten",
			change: func(v *View) { v.Nodes[w].Issuer, v.Age = "", Patience }},
		"the pods": {step: Renew, waiting: "the pods to read their new tokens, which takes a minute",
			change: func(v *View) { v.Swept = PodsFollowWithin - 1 }},
	} {
		s, v := atEndOf(test.step)
		test.change(&v)
		p := Next(s, v)
		if moved := p.State.Step != s.Step; p.Waiting != test.waiting || p.State.Turn != test.turn || p.HandOver != test.handOver || moved != (test.waiting == "the next step") {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestFormerKeysAreReadUntilEveryMemberIsBackAndASweepHasFollowed(t *testing.T) {
	s, v := atEndOf(Done)
	if p := Next(s, v); !p.Sweep || !p.State.Unswept {
		t.Errorf("before the sweep: %+v", p)
	}
	v.Swept = time.Second
	if p := Next(s, v); p.State.Unswept {
		t.Errorf("after the sweep: %+v", p)
	}
	v.Nodes[1].Silent, v.Nodes[1].EtcdUp = time.Hour, false
	if p := Next(s, v); p.Sweep || !p.State.Unswept {
		t.Errorf("while a member is away: %+v", p)
	}
}

func TestANodeIsAwaitedUntilItHasTheTokenAndOnlyFullNodesHearOfIt(t *testing.T) {
	s, v := atEndOf(Done)
	s.Awaited, v.Nodes[3].Keys.Token = wire.Awaited{"a": true, "w": false}, "old"
	next := Next(s, v).State
	if got := next.OrderFor("b", true, true).Awaited; !reflect.DeepEqual(got, wire.Awaited{"w": false}) || len(s.Awaited) != 2 {
		t.Errorf("got %v, and the state before has %v", got, s.Awaited)
	}
	if got := next.OrderFor("w", false, false).Awaited; got != nil {
		t.Errorf("a worker hears of %v", got)
	}
}
