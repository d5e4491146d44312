package follower

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// calmFor is longer than the node takes to notice a unit that is not healthy.
	calmFor = 12 * time.Second
	// troubleFor lets a step that failed be tried once more.
	troubleFor = 8 * time.Second
	// contactWithin leaves time for Wi-Fi, and for a switch that holds a port back.
	contactWithin = 2 * time.Minute
	// readyWithin is for a restart, and bootWithin for all that a boot starts.
	readyWithin, bootWithin = 3 * time.Minute, 10 * time.Minute
	mostExits               = 3
	unitPoll                = time.Second
)

// evidence is how a trial has gone so far.
type evidence struct {
	needs    keys.Needs
	slowness cluster.Slowness
	// booted is true if the machine has started during the trial.
	booted bool
	// age counts from the start of the trial or of the daemon. The others are zero unless that is so now.
	age, calm, lost, troubled time.Duration
	// unreached is true of a leader that only talks to itself.
	unreached bool
	// crash and trouble are what is wrong, if anything, and unready is why the node is not calm.
	crash, trouble, unready string
}

// verdict returns whether the trial is over, and why it has failed if it has.
func verdict(e evidence) (over bool, failure string) {
	deadline, needed := readyWithin, time.Duration(1)
	if e.booted {
		deadline = bootWithin
	}
	if e.needs.Disturbs() {
		needed = e.slowness.Stretch(calmFor)
	}
	switch {
	case e.crash != "":
		return true, e.crash
	case e.troubled > troubleFor:
		return true, e.trouble
	case e.lost > e.slowness.Stretch(contactWithin) && e.unreached:
		return true, "no other machine could reach it with the change"
	case e.lost > e.slowness.Stretch(contactWithin):
		return true, "it lost the cluster with the change"
	case e.calm >= needed:
		return true, ""
	case e.age > e.slowness.Stretch(deadline):
		return true, "it did not get Ready with the change: " + cmp.Or(e.unready, "it kept falling back")
	}
	return false, ""
}

// trialClock notes since when each thing has been so.
type trialClock struct {
	began, calm, lost, troubled time.Time
	booted                      bool
	polled                      time.Time
	// restarts is systemd's count for each unit, and exits is how many of those are held against the trial.
	restarts, exits map[units.Name]uint32
	unitsDown       bool
}

func lasted(since *time.Time, now bool) time.Duration {
	if !now {
		*since = time.Time{}
		return 0
	}
	if since.IsZero() {
		*since = time.Now()
	}
	return max(time.Since(*since), 1)
}

func (f *Follower) triedUnits() (names []units.Name) {
	for _, name := range f.stored.Trial.Needs.Restarts {
		names = append(names, units.Name(name))
	}
	return names
}

func (f *Follower) startClock(ctx context.Context) {
	f.trial = &trialClock{began: time.Now(), restarts: map[units.Name]uint32{}, exits: map[units.Name]uint32{}}
	for _, name := range f.triedUnits() {
		f.trial.restarts[name], _, _ = f.Units.Exits(ctx, name) // Without a count, earlier exits may be held against the change.
	}
	f.Units.Try(f.triedUnits())
}

func (f *Follower) watchTrial(ctx context.Context) {
	if f.trial == nil {
		f.startClock(ctx)
		f.trial.booted = true
	}
	over, failure := verdict(f.gather(ctx))
	if !over || ctx.Err() != nil {
		return
	}
	tried := *f.stored.Trial
	f.trial = nil
	f.Units.Try(nil)
	if failure == "" {
		slog.Info("the change has passed", "revision", tried.Revision)
		f.stored.Good, f.stored.Trial, f.stored.Refused = tried.Document, nil, wire.ConfigRefusal{}
		f.save()
		return
	}
	slog.Warn("going back from the change", "revision", tried.Revision, "cause", failure)
	f.stored = f.stored.giveUp(fmt.Sprintf("%.500s", failure))
	if good, err := f.stored.Good.Values.Seed(f.card); err == nil && !tried.Needs.Reboot { // The node has run with it.
		f.take(ctx, good)
	}
	f.save()
}

func (f *Follower) gather(ctx context.Context) evidence {
	clock, trial, contact := f.trial, f.stored.Trial, f.Contact.Get()
	e := evidence{needs: trial.Needs, booted: clock.booted, age: time.Since(clock.began)}
	link := cmp.Or(f.link.Load(), &Link{})
	e.slowness = link.Slowness
	// A leader is in touch with itself wherever it is.
	e.unreached = contact.Leader.IsLoopback() && trial.Needs.Reboot && !f.Reached.Get()
	e.lost = lasted(&clock.lost, !contact.Leader.IsValid() || e.unreached)
	for _, trouble := range f.troubles() {
		if !slices.Contains(trial.Troubles, trouble) {
			e.trouble = trouble
		}
	}
	e.troubled = lasted(&clock.troubled, e.trouble != "")
	if time.Since(clock.polled) >= unitPoll {
		clock.polled = time.Now()
		e.crash = f.pollUnits(ctx)
	}
	acted := !slices.ContainsFunc(link.Checks, func(check Check) bool { return !check(f.running.Config) })
	steady := !trial.Needs.Disturbs() || !clock.unitsDown && (f.isReady() || !trial.WasReady)
	e.calm = lasted(&clock.calm, e.lost == 0 && e.trouble == "" && acted && steady)
	if conditions, _ := f.Board.Watch(); len(conditions) > 0 {
		e.unready = conditions[0].Cause
	}
	return e
}

// pollUnits returns the last words of a unit that keeps exiting.
func (f *Follower) pollUnits(ctx context.Context) (crash string) {
	clock, self := f.trial, f.Self.Get()
	clock.unitsDown = false
	for _, name := range f.triedUnits() {
		count, down, err := f.Units.Exits(ctx, name)
		if err != nil {
			clock.unitsDown = true
			continue
		}
		more := count - min(count, clock.restarts[name])
		clock.restarts[name], clock.unitsDown = count, clock.unitsDown || down || more > 0
		// The others exit for want of an API server, too.
		if name == component.APIServerUnit || name == component.ContainerdUnit || self.APIReady || !self.Votes(f.Assignment.Get()) {
			clock.exits[name] += more
		}
		if clock.exits[name] >= mostExits && crash == "" {
			crash = (&units.CrashLoop{Unit: name, LastWords: f.Units.LastWords(ctx, name)}).Error()
		}
	}
	return crash
}

func (f *Follower) isReady() bool {
	self := f.Self.Get()
	return self.Ready && (self.APIReady || !self.Votes(f.Assignment.Get()))
}

// troubles are the conditions by which a part says that it cannot do what the configuration asks.
func (f *Follower) troubles() (causes []string) {
	conditions, _ := f.Board.Watch()
	for _, c := range conditions {
		if c.Code == health.HostSetupFailed || c.Code == health.ManifestFailing {
			causes = append(causes, c.Cause)
		}
	}
	return causes
}
