package rollout

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func upgrading(t *testing.T, voters, workers int) *world {
	t.Helper()
	w := newWorld(voters, workers)
	expect(t, "the order", text(w.order(Options{}, releaseB)), "")
	return w
}

func TestTheLeaderIsTheLastVoterAndWorkersAreNeverAhead(t *testing.T) {
	w := upgrading(t, 3, 2)
	w.run(nil)
	expect(t, "the upgrade", strings.Join(w.rebooted, " ")+": "+w.versions(), "n2 n3 →n3 n1 n4 n5: bbbbb")

	w.rebooted = nil
	expect(t, "a rollback", text(w.order(Options{})), "")
	w.run(nil)
	expect(t, "the rollback", strings.Join(w.rebooted, " ")+": "+w.versions(), "n4 n5 n1 n2 →n2 n3: aaaaa")
	expect(t, "a second one", text(w.order(Options{})), "rolled back to a already")
}

func TestWorkersGoDownAsManyAtOnceAsOrdered(t *testing.T) {
	w := newWorld(1, 5)
	expect(t, "the order", text(w.order(Options{Concurrency: 2}, releaseB)), "")
	most := 0
	w.run(func(*machine) bool {
		most = max(most, len(without(w.state.Upgrades, func(m NodeUpgrade) bool { return m.Node == "n1" })))
		return false
	})
	if most != 2 || w.versions() != "bbbbbb" {
		t.Errorf("%d went at once, and it ends at %s", most, w.versions())
	}
}

func TestTheTwoCopiesOfAVolumeGoDownInTurn(t *testing.T) {
	w := newWorld(1, 2)
	w.duties = map[cluster.NodeID]cluster.Duties{"n2": {Partners: []cluster.NodeID{"n3"}}, "n3": {Partners: []cluster.NodeID{"n2"}, LastCopy: "shop/db"}}
	expect(t, "the order", text(w.order(Options{Concurrency: 2}, releaseB)), "")
	w.run(nil)
	expect(t, "while one has the last copy", w.versions()+": "+w.waiting, "bba: n3 has the only good copy of shop/db")

	w = newWorld(1, 2)
	w.duties = map[cluster.NodeID]cluster.Duties{"n2": {Partners: []cluster.NodeID{"n3"}}, "n3": {Partners: []cluster.NodeID{"n2"}}}
	expect(t, "the order", text(w.order(Options{Concurrency: 2}, releaseB)), "")
	w.run(func(*machine) bool {
		if len(without(w.state.Upgrades, func(m NodeUpgrade) bool { return m.Stage != Drain && m.Stage != Boot })) > 1 {
			t.Fatalf("both are out of use: %+v", w.state.Upgrades)
		}
		return false
	})
	expect(t, "the end", w.versions(), "bbb")
}

func TestAFailureHaltsWithItsReason(t *testing.T) {
	for want, fail := range map[string]func(*machine) bool{
		"fell back to a, because its daemon kept exiting": func(m *machine) bool {
			if m.Slots.Trial {
				m.Slots.GaveUp = "its daemon kept exiting"
				m.powerOn()
			}
			return false
		},
		"fell back to a twice": func(m *machine) bool {
			if m.Slots.Trial {
				m.powerOn()
			}
			return false
		},
		"it has not come back": func(m *machine) bool {
			if m.off {
				m.Silent = time.Hour
			}
			return m.off
		},
		"the disk is read-only": func(m *machine) bool {
			m.Slots.Work.Written, m.Slots.Work.Failure = false, "the disk is read-only"
			return false
		},
	} {
		w := upgrading(t, 3, 1)
		w.run(func(m *machine) bool { return m.Name == "n3" && fail(m) })
		expect(t, "the reason", w.state.Halted, "n3 could not be brought to b: ")
		expect(t, "the reason", w.state.Halted, want)
		expect(t, "the versions", w.versions(), "abaa")
		expect(t, "a rollback", text(w.order(Options{})), "")
		w.run(nil)
		expect(t, "the versions after a rollback from "+want, w.versions(), "aaaa")
	}
}

func TestAHangIsWaitedOutHoweverShortTheTrial(t *testing.T) {
	turn := turn{State: State{Active: true, Release: releaseB}}
	move := NodeUpgrade{Stage: Boot, Version: turn.Release.Version, TrialTimeout: time.Minute}
	for silent, want := range []string{5: "", 7: "has not come back"} {
		turn.checkTrial(&move, Node{Silent: time.Duration(silent) * time.Minute})
		expect(t, "the reason", turn.Halted, want)
	}
}

func TestOnePowerCutOnTrialDoesNotHalt(t *testing.T) {
	w, cut := upgrading(t, 3, 0), false
	w.run(func(m *machine) bool {
		if m.Slots.Trial && !cut {
			cut = true
			m.powerOff()
		}
		return false
	})
	expect(t, "the upgrade", strings.Join(w.rebooted, " ")+": "+w.versions(), "n2 n2 n3 →n3 n1: bbb")
}

func TestItSaysWhatItWaitsFor(t *testing.T) {
	gone := func(w *world, name cluster.NodeID) {
		w.machine(name).powerOff()
		w.machine(name).Silent = time.Minute
		w.run(func(m *machine) bool { return m.ID == name })
	}
	w := upgrading(t, 3, 1)
	gone(w, "n3")
	expect(t, "with a voter off", w.versions()+": "+w.waiting, "aaaa: the voter n3 is not healthy")

	w = upgrading(t, 3, 1)
	w.blocked = true
	w.run(nil)
	expect(t, "with a budget", w.versions()+": "+w.waiting, "aaaa: n2 is not drained yet: the budget of web")
	w.blocked, w.busy = false, "the reboot of n4 comes first"
	w.run(nil)
	expect(t, "with an order that overtook the drain", w.versions()+": "+w.waiting, "aaaa: the reboot of n4")
	w.busy = ""
	w.run(nil)
	expect(t, "after that order", w.versions(), "bbbb")

	w = upgrading(t, 1, 2)
	gone(w, "n2")
	if w.state.Active || w.versions() != "bab" || w.state.Hold(w.machine("n2").Node, nil).Code != "" {
		t.Errorf("a worker that is off holds the upgrade up, or is kept from its pods: %s in %+v", w.versions(), w.state)
	}
	w.run(nil)
	expect(t, "once it is back", w.versions(), "bbb")
	expect(t, "a rollback", text(w.order(Options{})), "")
	gone(w, "n2")
	expect(t, "with a newer kubelet off", w.versions()+": "+w.waiting, "bba: n2 does not answer")
}

func TestTheLeadStaysWhileAnOrderIsUnderWay(t *testing.T) {
	w := upgrading(t, 3, 0)
	w.run(func(*machine) bool {
		if w.state.UpgradeOf("n1").ID != 0 {
			w.busy = "the reboot of n2 comes first"
		}
		return false
	})
	expect(t, "the leader", string(w.leader)+": "+w.waiting, "n1: the reboot of n2")
	w.busy = ""
	w.run(nil)
	expect(t, "after that order", w.versions(), "bbb")
}

func TestNothingMovesWithoutABackup(t *testing.T) {
	w := upgrading(t, 1, 0)
	v := w.view()
	if step := Next(w.state, v); len(step.State.Upgrades) > 0 {
		t.Errorf("it begins with %+v", step.State)
	}
	v.BackupErr = errors.New("the disk is too full")
	expect(t, "the reason", Next(w.state, v).State.Halted, "no backup could be taken: the disk is too full")
	if reborn := w.state.Reborn(releaseA, v.Nodes); reborn.Active || reborn.Release != releaseA {
		t.Errorf("restoring that backup would begin the upgrade again: %+v", reborn)
	}
}

func TestOrdersThatAreRefused(t *testing.T) {
	one := func(r cluster.Release) []cluster.Bundle { return []cluster.Bundle{bundleOf(r, "amd64")} }
	farFormat, rebuilt, foreign := releaseB, one(releaseA), one(releaseB)
	farFormat.Storage, farFormat.OldestReader = 3, 2
	rebuilt[0].Digest, foreign[0].Key = "another", "another"
	for want, bundles := range map[string][]cluster.Bundle{
		"control plane moves by one minor release": one(release("c", "v1.39.0", "3.7.4")),
		"etcd moves by one minor release":          one(release("c", "v1.38.0", "3.9.0")),
		"only `nodeinit rollback` goes back":       one(release("c", "v1.36.9", "3.7.4")),
		"converted its data to version 3.7.0":      one(release("c", "v1.37.2", "3.6.9")),
		"could not fall back":                      one(farFormat),
		"n1 is an amd64 machine, and none":         {bundleOf(releaseB, "arm64")},
		"not of one release":                       {bundleOf(releaseB, "amd64"), bundleOf(releaseA, "arm")},
		"two bundles are for amd64":                {bundleOf(releaseB, "amd64"), bundleOf(releaseB, "amd64")},
		"another build that is also called a":      rebuilt,
		"does not trust the key another":           foreign,
		"nothing to roll back to":                  nil,
		"":                                         one(release("c", "v1.37.1", "3.7.3")),
	} {
		w := newWorld(3, 1)
		_, err := Accept(w.state, w.view(), Order{Bundles: bundles})
		expect(t, "the refusal", text(err), want)
	}

	w := upgrading(t, 3, 1)
	expect(t, "another release meanwhile", text(w.order(Options{}, release("c", "v1.38.1", "3.7.4"))), "still on its way to b")
	w = newWorld(1, 1)
	w.machines[1].Arch = "arm"
	expect(t, "a missing architecture", text(w.order(Options{}, releaseB)), "n2 is an arm machine")
}

// As a worker it is too new for the control plane, so only the trial's timeout brings it back.
func TestAVoterThatLosesItsSeatOnTheWayToATrialIsRolledBack(t *testing.T) {
	w := upgrading(t, 3, 1)
	down := w.plan()
	for ; len(down) == 0; down = w.plan() {
		for _, m := range w.machines {
			w.work(m)
		}
	}
	w.work(down[0])
	down[0].Member, w.machine("n4").Member = false, true
	expect(t, "the rollback", text(w.order(Options{})), "")
	w.run(nil)
	if w.versions() != "aaaa" || w.state.Active || down[0].Slots.GaveUp == "" {
		t.Errorf("it ends at %s in %+v, and %s gave up because %q", w.versions(), w.state, down[0].Name, down[0].Slots.GaveUp)
	}
}

func TestNoRollbackOnceEtcdHasConvertedItsData(t *testing.T) {
	w := newWorld(3, 0)
	expect(t, "the order", text(w.order(Options{}, release("c", "v1.37.2", "3.8.0"))), "")
	w.run(nil)
	w.etcdData = "3.8.0"
	expect(t, "the refusal", text(w.order(Options{})), "converted its data to version 3.8.0, which the etcd 3.7.4 of a cannot read")
}

func TestMachinesThatAreFlashedLater(t *testing.T) {
	for _, c := range []struct {
		release cluster.Release
		hold    health.Code
		votes   bool
		ends    string
	}{
		{releaseA, "", true, "a"},
		{release("o", "v1.37.1", "3.7.4"), health.VersionTooOld, false, "a"},
		{release("o", "v1.30.0", "3.5.0"), health.VersionTooOld, false, "a"},
		{release("p", "v1.37.3", "3.7.5"), "", true, "p"},
		{release("e", "v1.37.3", "3.8.0"), "", false, "e"},
		{releaseB, health.VersionTooNew, false, "b"},
	} {
		w := newWorld(3, 0)
		m := w.add(c.release)
		hold, votes := w.state.Hold(m.Node, w.view().Nodes), w.state.MayVote(m.Node, w.view().Nodes)
		if w.run(nil); hold.Code != c.hold || votes != c.votes || w.versions() != "aaa"+c.ends || m.kubelet == (c.hold == health.VersionTooNew) {
			t.Errorf("%+v: held by %q, may vote: %t, ends at %s", c.release, hold.Code, votes, w.versions())
		}
	}
	w := newWorld(1, 0)
	w.add(release("o", "v1.37.1", "3.7.4")).Arch = "arm"
	w.run(nil)
	expect(t, "the first of its architecture", w.waiting, "no node that answers has a for arm")
}

func TestTheClusterFollowsVotersThatWereFlashedOneByOne(t *testing.T) {
	w, patch := newWorld(3, 1), release("p", "v1.37.3", "3.7.4")
	for i, want := range []string{"paaa", "ppaa", "pppp"} {
		w.machines[i].Release, w.machines[i].Slots.Running = patch, bundleOf(patch, "amd64")
		w.run(nil)
		expect(t, "the versions", w.versions(), want)
	}
}

func TestWhoIsDrained(t *testing.T) {
	w := newWorld(1, 1)
	late := w.add(release("o", "v1.37.1", "3.7.4"))
	evicts := func(id cluster.NodeID) bool { return w.state.Evicts(id, w.view().Nodes) }
	w.machine("n1").powerOff()
	if !evicts("n2") {
		t.Error("a leader that has yet to hear the others would skip the budgets")
	}
	if evicts(late.ID) {
		t.Error("a machine without a kubelet would wait for its pods to stop")
	}
	if w.machine("n1").Silent = time.Hour; evicts("n2") {
		t.Error("pods with nowhere to go are evicted")
	}
}

func TestRepeatingAnOrderLetsNoOldMachineRunPods(t *testing.T) {
	w := upgrading(t, 1, 0)
	w.run(nil)
	late := w.add(releaseA)
	expect(t, "the order", text(w.order(Options{}, releaseB)), "")
	expect(t, "the machine", string(w.state.Hold(late.Node, w.view().Nodes).Code), "VersionTooOld")
}

func TestWorkersFollowARestoreOntoTheOldRelease(t *testing.T) {
	w := upgrading(t, 1, 1)
	backup, recorded := w.state, w.view().Nodes
	w.run(nil)
	w.machine("n1").swapSlots()
	w.store(backup.Reborn(releaseA, recorded))
	w.run(nil)
	expect(t, "the versions", w.versions(), "aa")
}

func TestANodesWordsAreBounded(t *testing.T) {
	w := upgrading(t, 1, 0)
	w.run(func(m *machine) bool {
		m.Slots.Work.Failure = "\x1b" + strings.Repeat("x", 60000)
		return false
	})
	if reason := w.state.failureOf("n1"); len(reason) != maxReason || strings.Contains(w.state.Halted, "\x1b") {
		t.Errorf("%d bytes are stored, as %.40q", len(reason), w.state.Halted)
	}
}

func TestNoPodIsDrainedToOrFromAnEdgeNode(t *testing.T) {
	nodes := []Node{{ID: "home", Healthy: true}, {ID: "far", Healthy: true, Edge: true}}
	if (State{}).Evicts("home", nodes) || (State{}).Evicts("far", nodes) || !(State{}).Evicts("home", append(nodes, Node{ID: "next", Healthy: true})) {
		t.Error("a drain does not go by the other nodes of the LAN")
	}
}

func TestTheOldestKubernetes(t *testing.T) {
	var nodes []Node
	for _, version := range []string{"v1.38.0", "", "v1.37.10", "v1.37.9"} {
		nodes = append(nodes, Node{Release: cluster.Release{Kubernetes: version}})
	}
	if got := OldestKubernetes(nodes); got != "v1.37.9" {
		t.Errorf("got %s", got)
	}
}
