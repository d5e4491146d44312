package nodeop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// nodes reads "A B c? d": capitals vote, "?" is silent, "+" may vote and "^" is being upgraded.
func nodes(spec string) (all []Node) {
	for _, word := range strings.Fields(spec) {
		name, live := strings.ToLower(word[:1]), !strings.Contains(word, "?")
		all = append(all, Node{
			ID: cluster.NodeID(name), Name: name, Voter: name != word[:1], EtcdUp: live, Live: live, Ready: live, Boot: "first",
			MayVote: strings.Contains(word, "+"), Upgrading: strings.Contains(word, "^"),
		})
	}
	return all
}

func stages(q Queue) string {
	var words []string
	for _, op := range q {
		words = append(words, fmt.Sprintf("%s:%s", op.Node, op.Stage))
	}
	return strings.Join(words, " ")
}

func expect(t *testing.T, step Step, want string) Queue {
	t.Helper()
	if got := stages(step.Queue); got != want {
		t.Fatalf("the queue is %q, want %q: %+v", got, want, step)
	}
	return step.Queue
}

func TestWhichNodesMayGoDown(t *testing.T) {
	for _, test := range []struct {
		nodes          string
		force          bool
		remove, reboot string
	}{
		{nodes: "a B C? D?"},
		{nodes: "A B C"},
		{nodes: "A B C?", force: true, remove: "bring back c", reboot: "bring back c"},
		{nodes: "A? B C", reboot: "does not answer"},
		{nodes: "A? B^ C", remove: "bring back b", reboot: "does not answer"},
		{nodes: "A B C D E?"},
		{nodes: "A B", reboot: "add a machine"},
		{nodes: "A", remove: "only voter", reboot: "--force"},
		{nodes: "A", force: true, remove: "only voter"},
		{nodes: "A b+", reboot: "--force"},
		{nodes: "A b c+?", remove: "only voter", reboot: "--force"},
	} {
		for kind, want := range map[Kind]string{Remove: test.remove, Reset: test.remove, Reboot: test.reboot} {
			got := Next(Queue{}.Add(Op{ID: 1, Node: "a", Kind: kind, Force: test.force}), View{Nodes: nodes(test.nodes)}).Queue[0]
			if (got.Stage == Failed) != (want != "") || !strings.Contains(got.Failure, want) {
				t.Errorf("%s of a in %q: got %+v, want the failure %q", kind, test.nodes, got, want)
			}
		}
	}
}

func TestRebootsTakeTurns(t *testing.T) {
	v := View{Nodes: nodes("A B C")}
	q := Queue{}.Add(Op{ID: 1, Node: "a", Kind: Reboot}).Add(Op{ID: 2, Node: "b", Kind: Reboot})
	q = expect(t, Next(q, v), "a:draining b:waiting")

	v.Chores = map[int64]error{1: errors.New("a pod has not stopped")}
	step := Next(q, v)
	if step.Waiting[1] != "a pod has not stopped" || step.Waiting[2] != "the reboot of a comes first" || step.Busy != "the reboot of a comes first" {
		t.Errorf("it reports %+v", step)
	}
	v.Chores = map[int64]error{1: nil}
	q = expect(t, Next(q, v), "a:down b:waiting")
	if q.Of("a").EndBoot != "first" {
		t.Errorf("the order names no boot: %+v", q)
	}

	v.Chores = nil
	expect(t, Next(q, v), "a:down b:waiting")
	v.Nodes[0].Boot, v.Nodes[0].Ready = "second", false
	expect(t, Next(q, v), "a:down b:waiting")
	v.Nodes[0].Ready = true
	q = expect(t, Next(q, v), "a:uncordoning b:waiting")
	v.Chores = map[int64]error{1: nil}
	expect(t, Next(q, v), "b:draining")
}

func TestAnOrderAndAnUpgradeWaitForEachOther(t *testing.T) {
	step := Next(Queue{}.Add(Op{ID: 1, Node: "d", Kind: Reboot}), View{Nodes: nodes("A B C d e^")})
	expect(t, step, "d:waiting")
	if step.Waiting[1] != "the upgrade of e comes first" || step.Busy == "" {
		t.Errorf("it reports %+v", step)
	}
	// The upgrade may be waiting for this very removal.
	q := expect(t, Next(Queue{}.Add(Op{ID: 1, Node: "e", Kind: Remove}), View{Nodes: nodes("A B C d e^?")}), "e:down")
	if step := Next(q, View{Nodes: nodes("A B C d")}); step.Queue != nil || step.Busy != "" {
		t.Errorf("after the node has left: %+v", step)
	}
}

func TestNothingWaitsForEver(t *testing.T) {
	late := map[int64]time.Duration{1: time.Hour}
	draining := Queue{{ID: 1, Node: "a", Kind: Reset, Stage: Draining}}
	q := expect(t, Next(draining, View{Nodes: nodes("a B"), InStage: late, Chores: map[int64]error{1: errors.New("its budget")}}), "a:uncordoning")
	q = expect(t, Next(q, View{Nodes: nodes("a B"), Chores: map[int64]error{1: nil}}), "a:failed")
	if !strings.Contains(q[0].Failure, "its budget") {
		t.Errorf("the failure is %q", q[0].Failure)
	}
	expect(t, Next(q, View{Nodes: nodes("a B"), InStage: late}), "")

	expect(t, Next(Queue{}.Add(Op{ID: 1, Node: "a", Kind: Reset}), View{Nodes: nodes("a B^"), InStage: late}), "a:failed")

	neverBack := Queue{{ID: 1, Node: "a", Kind: Reboot, Stage: Down, EndBoot: "first"}}
	expect(t, Next(neverBack.Add(Op{ID: 2, Node: "d", Kind: Reboot}), View{Nodes: nodes("A? B C d"), InStage: late}), "a:down d:draining")
	expect(t, Next(neverBack.Add(Op{ID: 2, Node: "b", Kind: Reboot}), View{Nodes: nodes("A? B C d"), InStage: late}), "a:down b:failed")
	expect(t, Next(neverBack.Add(Op{ID: 2, Node: "a", Kind: Remove}), View{Nodes: nodes("A? B C d")}), "a:failed a:down")
}

func TestAVoterThatFailsDuringADrainEndsIt(t *testing.T) {
	q := Queue{{ID: 1, Node: "a", Kind: Reboot, Stage: Draining}}
	expect(t, Next(q, View{Nodes: nodes("A B C?"), Chores: map[int64]error{1: nil}}), "a:uncordoning")
}

func TestOnlyAnOrderThatHasDoneNoHarmIsWithdrawn(t *testing.T) {
	for stage, want := range map[Stage]Stage{Waiting: Failed, Draining: Uncordoning, Down: Down} {
		q := Queue{{ID: 1, Node: "a", Kind: Reset, Stage: stage}}
		before := slices.Clone(q)
		if got := q.Withdraw(1)[0].Stage; got != want || !slices.Equal(q, before) {
			t.Errorf("%s: got %s, want %s; the original is %+v", stage, got, want, q)
		}
	}
}

func TestANewLeaderHearsANodeBeforeItActs(t *testing.T) {
	v := View{Nodes: nodes("a B"), Chores: map[int64]error{1: nil}}
	v.Nodes[0].Boot = ""
	expect(t, Next(Queue{{ID: 1, Node: "a", Kind: Reboot, Stage: Draining}}, v), "a:draining")
}

func TestAVoterThatWasToldToRebootCountsAsDownWhateverIsOrderedLater(t *testing.T) {
	q := Queue{{ID: 1, Node: "a", Kind: Reboot, Stage: Down, EndBoot: "first"}}.Add(Op{ID: 2, Node: "a", Kind: Reboot}).Withdraw(2).Add(Op{ID: 3, Node: "b", Kind: Reboot})
	v := View{Nodes: nodes("A B C")}
	expect(t, Next(q, v), "a:failed a:failed b:failed")
	v.Nodes[0].Boot = "second"
	expect(t, Next(q, v), "a:failed a:failed b:draining")
}

func TestAKindFromALaterReleaseRemovesNoNode(t *testing.T) {
	for kind, want := range map[Kind]bool{Remove: true, Reset: true, Reboot: false, "restart": false} {
		if got := (Op{Kind: kind, Stage: Down}).Leaves(); got != want {
			t.Errorf("after %s, the node leaves: %t", kind, got)
		}
	}
}

func TestTheLastGoodCopyOfAVolumeStaysUp(t *testing.T) {
	for _, kind := range []Kind{Reboot, Shutdown, Rename, Remove, Reset} {
		v := View{Nodes: nodes("a B"), Duties: map[cluster.NodeID]cluster.Duties{"a": {LastCopy: "shop/db"}}}
		q := Queue{}.Add(Op{ID: 1, Node: "a", Kind: kind})
		if failure := expect(t, Next(q, v), "a:failed")[0].Failure; !strings.Contains(failure, "only good copy of shop/db") {
			t.Errorf("%s fails with %q", kind, failure)
		}
		expect(t, Next(Queue{}.Add(Op{ID: 1, Node: "a", Kind: kind, Force: true, NoDrain: true}), v), "a:down")

		v.Duties["a"] = cluster.Duties{LastCopy: "shop/db", Passing: true}
		q = expect(t, Next(q, v), "a:waiting")
		q = expect(t, Next(q, View{Nodes: v.Nodes}), "a:draining")
		v.Chores = map[int64]error{1: nil}
		expect(t, Next(q, v), "a:draining") // The other copy has fallen behind during the drain.
		v.Duties = nil
		expect(t, Next(q, v), "a:down")
	}
}
