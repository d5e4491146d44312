package revision

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

type digests = keys.Digests

const ssh, labels = "ssh_authorized_keys", "labels"

func cardOf(d digests, edited ...string) Card {
	card := Card{Digests: d, Values: keys.Values{}, Edited: digests{}}
	for _, name := range edited {
		card.Edited[name] = ""
	}
	for name := range d {
		card.Values[name] = []byte("1")
	}
	return card
}

// holder has a worker token if its name starts with w.
func holder(name string) Holder {
	return Holder{ID: cluster.NodeID(name), Name: name, Full: name[0] != 'w'}
}

// founded has the machines a, b and so on, with these cards.
func founded(veterans bool, cards ...digests) State {
	s := Begin(State{Salt: "salt", Shared: cards[0]}, Revision{})
	for i, d := range cards {
		card := cardOf(d)
		card.Veteran = veterans
		s = s.Join(holder(string(rune('a'+i))), card)
	}
	return s
}

func expect(t *testing.T, s State, machine string, want digests) {
	t.Helper()
	if got := s.Effective(cluster.NodeID(machine)); !maps.Equal(got, want) {
		t.Errorf("%s has %v, want %v", machine, got, want)
	}
}

func TestNothingChangesForVeteransHoweverTheirCardsDisagree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		cards := make([]digests, 1+random.IntN(5))
		for i := range cards {
			cards[i] = digests{}
			for _, key := range keys.All {
				if n := random.IntN(3); n > 0 && !key.IsSetting() {
					cards[i][key.Name] = keys.Digest(fmt.Sprint(n))
				}
			}
		}
		s := founded(true, cards...)
		for i, card := range cards {
			expect(t, s, string(rune('a'+i)), card)
		}
		if s.Number != 1 {
			t.Fatalf("it is at revision %d", s.Number)
		}
	}
}

func TestTheClustersValueIsWhatMostCardsSayWhicheverFounded(t *testing.T) {
	s := founded(false, digests{ssh: "odd", "zone": "1", "role": "cp"}, digests{ssh: "k", "zone": "2"}, digests{ssh: "k", "zone": "3"})
	if !maps.Equal(s.Shared, digests{ssh: "k"}) {
		t.Errorf("the cluster has %v", s.Shared)
	}
	s = s.ForAll(digests{ssh: "new"}, nil, Revision{})
	expect(t, s, "a", digests{ssh: "odd", "zone": "1", "role": "cp"})
	expect(t, s, "b", digests{ssh: "new", "zone": "2"})
}

func TestACardThatJoins(t *testing.T) {
	old := digests{ssh: "old", labels: "l", keys.VIP: "v1", keys.Files: "f"}
	current := digests{ssh: "new", labels: "l", keys.VIP: "v2", keys.Files: "f", keys.Backup: "s3", "extraArgs.kube-apiserver": "x", "extraArgs.kubelet": "y"}
	s := founded(false, old).ForAll(current, nil, Revision{})
	with := func(changes digests) digests {
		d := maps.Clone(current)
		maps.Copy(d, changes)
		maps.DeleteFunc(d, func(_ string, digest keys.Digest) bool { return digest == "" })
		return d
	}
	forWorker := digests{keys.Files: "", keys.Backup: "", "extraArgs.kube-apiserver": ""}
	for _, c := range []struct {
		what, name  string
		card, want  digests
		wantedUnmet string
	}{
		{"is merely old", "b", old, current, ""},
		{"says nothing", "b", digests{}, with(digests{labels: ""}), ""},
		{"has values of its own", "b", digests{ssh: "mine", labels: "gpu"}, with(digests{ssh: "mine", labels: "gpu"}), ""},
		{"asks for the cluster's", "b", digests{labels: "l", keys.ControlPlanes: "1", keys.Backup: "off", keys.VIP: "v3"}, current, "another vip and another controlPlanes and another backup"},
		{"is a worker's", "w", digests{ssh: "old", labels: "l"}, with(forWorker), ""},
		{"is a worker's, with files", "w", digests{labels: "l", keys.Files: "mine", keys.Manifests: "m"}, with(digests{keys.Files: "mine", keys.Backup: "", "extraArgs.kube-apiserver": ""}), "worker's card"},
	} {
		t.Run(c.what, func(t *testing.T) {
			next := s.Join(holder(c.name), cardOf(c.card))
			expect(t, next, c.name, c.want)
			expect(t, next, "a", current)
			if unmet := next.Unmet(cluster.NodeID(c.name)); !strings.Contains(unmet, c.wantedUnmet) || (unmet == "") != (c.wantedUnmet == "") {
				t.Errorf("unmet: %q", unmet)
			}
			if unmet := next.ForAll(current, nil, Revision{}).Unmet(cluster.NodeID(c.name)); unmet != "" {
				t.Errorf("after an apply: %q", unmet)
			}
		})
	}
}

func TestAnEditToACardIsARevisionIfTheMachineMayMakeIt(t *testing.T) {
	s := founded(false, digests{}, digests{}, digests{}).Join(holder("w"), cardOf(digests{keys.Taints: "t"}))
	voter := holder("a")
	voter.Votes = true
	for _, c := range []struct {
		by       Holder
		key      string
		lowers   bool
		own, all bool
	}{
		{voter, keys.ControlPlanes, true, true, true},
		{holder("b"), keys.ControlPlanes, true, false, false},
		{holder("b"), keys.ControlPlanes, false, true, true},
		{holder("b"), keys.Backup, false, true, true},
		{holder("b"), keys.Network, false, true, false},
		{holder("w"), keys.Network, false, true, false},
		{holder("w"), keys.VIP, false, false, false},
		{holder("w"), keys.Taints, false, false, false},
	} {
		next := s.Edit(c.by, cardOf(digests{c.key: "edited"}, c.key), c.lowers, Revision{})
		own, all := next.Effective(c.by.ID)[c.key] == "edited", next.Effective("c")[c.key] == "edited"
		if own != c.own || all != c.all || (next.Number == 2) != own || (next.Unmet(c.by.ID) == "") != own {
			t.Errorf("%s edits %s: it has it %t, all %t, revision %d, unmet %q", c.by.Name, c.key, own, all, next.Number, next.Unmet(c.by.ID))
		}
	}
}

func TestEachUndoGoesBackByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	draw := func() digests {
		d := digests{}
		for _, name := range []string{ssh, labels, keys.Backup, keys.Role} {
			if n := random.IntN(3); n > 0 {
				d[name] = keys.Digest(fmt.Sprint(n))
			}
		}
		return d
	}
	all := func(s State) string { return fmt.Sprint(s.Effective("a"), s.Effective("b"), s.Effective("c")) }
	for range 500 {
		s := founded(true, draw(), draw(), draw())
		var earlier []string
		for range 6 {
			var next State
			switch random.IntN(3) {
			case 0:
				next = s.ForAll(draw(), nil, Revision{})
			case 1:
				next = s.ForMachine("b", draw(), nil, Revision{})
			default:
				next = s.Edit(holder("c"), cardOf(draw(), ssh, labels), false, Revision{})
			}
			if next.Number > s.Number {
				earlier = append(earlier, all(s))
			}
			s = next
		}
		for _, want := range slices.Backward(earlier) {
			last, found := s.Undoable()
			if !found {
				t.Fatal("there is nothing to undo")
			}
			if s = s.Undo(last, Revision{}); all(s) != want {
				t.Fatalf("undoing %+v gives\n%s, want\n%s", last, all(s), want)
			}
		}
		if last, found := s.Undoable(); found {
			t.Fatalf("there is still %+v", last)
		}
	}
}

func TestOnlyAChangeAfterTheBaseToTheSameKeyIsOverwritten(t *testing.T) {
	s := founded(false, digests{ssh: "k"}).ForAll(digests{ssh: "alice"}, nil, Revision{})
	for _, c := range []struct {
		seed digests
		base int64
		want int
	}{
		{digests{ssh: "k", labels: "bob"}, 1, 1},
		{digests{ssh: "alice", labels: "bob"}, 1, 0},
		{digests{ssh: "k"}, 2, 0},
	} {
		if got := s.ForAll(c.seed, nil, Revision{}).Overwritten(c.base); len(got) != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestNoCardPushesTheOperatorsRevisionsOut(t *testing.T) {
	s := founded(false, digests{}).Join(holder("w"), cardOf(digests{})).ForAll(digests{ssh: "k"}, nil, Revision{})
	for i := range 3 * keptRevisions {
		s = s.Edit(holder("w"), cardOf(digests{labels: keys.Digest(fmt.Sprint(i))}, labels), false, Revision{})
	}
	if len(s.History) != keptRevisions+2 || s.History[1].Kind != Apply || len(s.Stored()) > keptRevisions+2 {
		t.Errorf("there are %d revisions and %d values", len(s.History), len(s.Stored()))
	}
}

func TestAnEditOfAnOldCardDoesNotReplaceTheManifests(t *testing.T) {
	s := founded(false, digests{keys.Manifests: "first"}).ForAll(digests{keys.Manifests: "applied"}, nil, Revision{})
	for before, want := range map[keys.Digest]keys.Digest{"first": "applied", "applied": "edited"} {
		card := cardOf(digests{keys.Manifests: "edited"})
		card.Edited[keys.Manifests] = before
		if next := s.Edit(holder("a"), card, false, Revision{}); next.Shared[keys.Manifests] != want || (next.Unmet("a") == "") != (want == "edited") {
			t.Errorf("from %s: got %v and %q", before, next.Shared, next.Unmet("a"))
		}
	}
}

func TestAMachineThatWasResetKeepsItsOwnKeys(t *testing.T) {
	s := founded(false, digests{labels: "old"}).ForAll(digests{labels: "new", ssh: "k"}, nil, Revision{})
	card := cardOf(digests{labels: "old"})
	card.Own = []string{labels, ssh}
	expect(t, s.Join(holder("b"), card), "b", digests{labels: "old"})
}

func TestAStaleSeedForOneMachineOverwritesTheClustersChangeThere(t *testing.T) {
	s := founded(false, digests{ssh: "revoked"}).ForAll(digests{ssh: "k"}, nil, Revision{})
	if got := s.ForMachine("a", digests{ssh: "revoked"}, nil, Revision{Machine: "a"}).Overwritten(1); len(got) != 1 {
		t.Errorf("got %+v", got)
	}
}
