package controlplane

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// API is the node's own API server.
type API interface {
	ControllerLease(ctx context.Context, name string) (kube.ControllerLease, error)
	FreeControllerLease(ctx context.Context, name string, seen kube.ControllerLease) error
	MoveLabel(ctx context.Context, label, to string) error
}

const (
	// A copy that has ended mostExits times with the lease, each within exitsCount of the last, leaves it to the others for restFor.
	mostExits  = 3
	exitsCount = 10 * time.Minute
	restFor    = 2 * stepInAfter
	// labelTimeout keeps a webhook for Nodes from holding the control plane up.
	labelTimeout = 2 * time.Second
)

// sighting is what a node remembers of one controller.
type sighting struct {
	lease kube.ControllerLease
	since time.Time
	held  bool
	// takenOver is the lease's version for which a new copy has been started. If it cannot be written, another would not help.
	takenOver string
	// labelled is the name of the Node that has been labelled since this node got the lease.
	labelled string

	exits     int
	exitedAt  time.Time
	lastWords string
}

func (s *sighting) isFailing() bool { return s.exits >= mostExits && time.Since(s.exitedAt) < restFor }

// keepController runs a controller here if that is its place. settled is false while its lease is about to change hands.
func (c *Components) keepController(ctx context.Context, spec units.Spec, self wire.Report, assignment wire.Assignment) (settled bool, _ error) {
	name, runs := string(spec.Name), c.Units.Configured(spec.Name)
	// Started before its API server, it would only back off or exit.
	if !self.APIReady {
		return true, c.Units.Keep(ctx, spec, runs)
	}
	hostname, err := c.Hostname()
	if err != nil {
		return false, err
	}
	api, err := c.Connect(c.plane.Admin())
	var lease kube.ControllerLease
	if err == nil {
		lease, err = api.ControllerLease(ctx, name)
	}
	if err != nil {
		slog.Debug("cannot read a controller's lease", "unit", name, "error", err)
		return false, c.Units.Keep(ctx, spec, runs || self.Leads)
	}
	seen := cmp.Or(c.sightings[spec.Name], &sighting{since: time.Now()})
	if c.sightings[spec.Name] = seen; seen.lease.Version != lease.Version {
		seen.lease, seen.since = lease, time.Now()
	}
	view := leaseView{
		holder: holderOf(lease, hostname, assignment, c.Surroundings.Get(), c.ReadyServers.Get()), unrenewed: time.Since(seen.since), duration: lease.Duration,
		runs: runs, leads: self.Leads, held: seen.held, onTrial: self.Slots.Trial || c.Units.OnTrial(spec.Name),
	}
	again := runs && lease.Version == seen.takenOver
	if seen.held = view.holder == thisNode; seen.held && runs {
		view.replaced = again || !c.Units.RunsAs(spec) || c.noteExit(ctx, spec.Name, seen)
	}
	// A machine that goes down stops its controllers first, and would hold their leases for as long as its pods take.
	goesDown := self.Boot != "" && (assignment.EndBoot == self.Boot || assignment.NodeUpgrade.EndBoot == self.Boot)
	view.resting = (goesDown || seen.isFailing()) && len(assignment.Voters()) > 1

	step := place(view)
	if step == takeOver || step == yield {
		if step == yield || !again {
			if err := c.Units.Stop(ctx, spec.Name); err != nil {
				return false, err
			}
		}
		if err := api.FreeControllerLease(ctx, name, lease); lease.Version != seen.takenOver {
			slog.Info("freeing a controller's lease", "unit", name, "of", lease.Host, "error", err)
		}
		seen.takenOver = lease.Version
	}
	if err = c.Units.Keep(ctx, spec, step == run || step == takeOver); err == nil && seen.isFailing() {
		err = &units.CrashLoop{Unit: spec.Name, LastWords: seen.lastWords}
	}
	seen.label(ctx, api, name, self.Name)
	return step != takeOver && view.holder != nobody && view.unrenewed < missedRenewal, err
}

// noteExit reports whether the unit has started again since the lease was renewed.
func (c *Components) noteExit(ctx context.Context, name units.Name, seen *sighting) bool {
	started, err := c.Units.StartedAt(ctx, name)
	if err != nil || !started.After(seen.lease.Renewed) {
		return false
	}
	if time.Since(seen.exitedAt) > exitsCount {
		seen.exits = 0
	}
	seen.exits, seen.exitedAt, seen.lastWords = seen.exits+1, time.Now(), c.Units.LastWords(ctx, name)
	return true
}

func (s *sighting) label(ctx context.Context, api API, controller, node string) {
	ctx, cancel := context.WithTimeout(ctx, labelTimeout)
	defer cancel()
	switch {
	case !s.held:
		s.labelled = ""
	// The Node may not exist yet, and the next pass tries again.
	case s.labelled != node && api.MoveLabel(ctx, kube.RunsLabel+controller, node) == nil:
		s.labelled = node
	}
}
