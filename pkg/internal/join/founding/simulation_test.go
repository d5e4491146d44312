package founding

import (
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

var (
	replaySeed = flag.Uint64("seed", 0, "replay this one schedule of TestSimulation, with a trace")
	schedules  = flag.Uint64("schedules", 10_000, "how many schedules to simulate")
)

const (
	calmTick = time.Second
	// settleTicks outlasts a silent peer, a release and a round of pledges.
	settleTicks = int(silentAfter/calmTick) + 8
	// maxRemedies allows for faults that hide each other, as one condition shows at a time.
	maxRemedies = 6
)

func TestSimulation(t *testing.T) {
	var seen tally
	if *replaySeed != 0 {
		if err := simulate(*replaySeed, Next, &seen, t.Logf); err != nil {
			t.Fatal(err)
		}
		return
	}
	for seed := uint64(1); seed <= *schedules; seed++ {
		if err := simulate(seed, Next, &seen, nil); err != nil {
			t.Fatalf("seed %d: %v\nreplay: go test ./pkg/internal/join/founding -run 'TestSimulation$' -v -seed %d", seed, err, seed)
		}
	}
	for e, count := range seen {
		t.Logf("%8d  %s", count, eventNames[e])
		if count == 0 {
			t.Errorf("never occurred in %d schedules: %s", *schedules, eventNames[e])
		}
	}
}

// TestSimulationCatchesBrokenRules shows that passing the simulation means something.
func TestSimulationCatchesBrokenRules(t *testing.T) {
	for _, test := range []struct {
		name   string
		want   error
		tamper func(*View)
	}{
		{"a pledge lapses when its candidate is silent", errTwoClusters, func(v *View) {
			lapse := func(n *Statement) {
				candidate := n.Record.Pledge.Candidate
				if candidate != v.Self.ID && !slices.ContainsFunc(v.Peers, func(p Heard) bool { return p.ID == candidate && p.Age < silentAfter }) {
					n.Record = Release(n.Record)
				}
			}
			lapse(&v.Self)
			for i := range v.Peers {
				lapse(&v.Peers[i].Statement)
			}
		}},
		{"a pledge moves to a better candidate without a release", errPledgeRule, func(v *View) {
			if !v.Self.asking() {
				v.Self.Record = Release(v.Self.Record)
			}
		}},
		{"an attempt that was given up is reopened", errPledgeRule, func(v *View) {
			if !v.Self.asking() {
				v.Self.Record.Attempt = 0
			}
		}},
		{"a member is forgotten at reboot", errForgot, func(v *View) { v.Self.Record.KnownMember = "" }},
	} {
		t.Run(test.name, func(t *testing.T) {
			broken := func(view View) Decision {
				view.Peers = slices.Clone(view.Peers)
				test.tamper(&view)
				return Next(view)
			}
			for seed := uint64(1); seed <= 10_000; seed++ {
				if err := simulate(seed, broken, new(tally), nil); errors.Is(err, test.want) {
					t.Logf("caught by seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no schedule ended in %q", test.want)
		})
	}
}

func TestScheduleFollowsFromItsSeed(t *testing.T) {
	var first, second tally
	for seed := uint64(1); seed <= 50; seed++ {
		if err := errors.Join(simulate(seed, Next, &first, nil), simulate(seed, Next, &second, nil)); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	if first != second {
		t.Errorf("two runs differ:\n%v\n%v", first, second)
	}
}

// simulate runs one schedule: faults, then calm, then remedies for as long as conditions ask for them.
func simulate(seed uint64, next func(View) Decision, seen *tally, tracef func(string, ...any)) error {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), next: next, tally: seen, tracef: tracef,
		smallestBatch: math.MaxInt, cut: map[link]bool{},
		foundingDisks: map[cluster.NodeID]bool{}, countedFor: map[cluster.NodeID]cluster.NodeID{},
	}
	machines := 1 + w.rng.IntN(maxMachines)
	// Mostly the smallest batch for which the promise still holds: there it is tightest.
	w.initialNodes = machines/2 + 1
	if w.chance(0.35) {
		w.initialNodes = 1 + w.rng.IntN(machines)
	}
	if w.chance(0.05) {
		w.runWithoutFaults(machines)
	} else {
		w.runWithFaults(machines)
	}
	return w.err
}

// runWithoutFaults asks for more than the promise: on a sound network any
// number of machines, booted in any order, make one cluster.
func (w *world) runWithoutFaults(machines int) {
	for range machines {
		w.boot(w.addHost(cluster.RoleAuto))
		for range w.rng.IntN(4) {
			w.tick(calmTick / 2)
		}
	}
	if w.settle() != nil || w.founders != 1 {
		w.fail(errStuck, "%d foundings without any fault", w.founders)
	}
	w.tally[oneClusterWithoutFaults]++
}

func (w *world) runWithFaults(machines int) {
	roles := []cluster.Role{cluster.RoleAuto, cluster.RoleAuto, cluster.RoleAuto, cluster.RoleAuto, cluster.RoleControlPlane, cluster.RoleWorker}
	for range machines {
		if h := w.addHost(roles[w.rng.IntN(len(roles))]); w.chance(0.04) {
			h.self.InitialNodes = 0
		}
	}
	w.faults = w.drawFaults()
	for range 10 + w.rng.IntN(50) {
		w.stormTick()
	}

	w.faults = faultRates{}
	clear(w.cut)
	for i := range w.inFlight {
		w.inFlight[i].due = w.now
	}
	for _, h := range w.hosts {
		if !h.on && !h.lost {
			w.boot(h)
		}
	}
	waiting := w.settle()
	outcome, founders := oneClusterUnaided, w.founders
	for remedies := 0; waiting != nil && w.err == nil; remedies++ {
		if remedies == maxRemedies || w.liveClusters() > 0 {
			w.fail(errStuck, "after %d remedies %s says %+v", remedies, waiting.self.ID, waiting.last.Condition)
			return
		}
		w.applyRemedy(waiting)
		outcome, waiting = oneClusterAfterRemedy, w.settle()
	}
	switch {
	case w.liveClusters() <= 1:
		w.tally[outcome]++
	case w.founders > founders:
		w.fail(errTwoClusters, "the remedies led to several live clusters")
	default:
		// checkFounding has failed the schedule if this is inside the promise.
		w.tally[twoClustersOutsidePromise]++
	}
}

// settle runs without faults, and returns any live machine that is left outside a cluster.
func (w *world) settle() *host {
	for tick := 0; ; tick++ {
		outside := slices.DeleteFunc(slices.Clone(w.hosts), func(h *host) bool { return !h.on || h.self.Member })
		if len(outside) == 0 {
			return nil
		}
		busy := slices.ContainsFunc(outside, func(h *host) bool { return h.last.Action != Wait })
		if tick >= settleTicks && !busy || tick >= 5*settleTicks {
			return outside[w.rng.IntN(len(outside))]
		}
		w.tick(calmTick)
	}
}

func (w *world) liveClusters() int {
	live := map[cluster.NodeID]bool{}
	for _, h := range w.hosts {
		if h.on && h.self.Member {
			live[h.cluster] = true
		}
	}
	return len(live)
}
