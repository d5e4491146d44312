package controlplane

import (
	"context"
	"fmt"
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
	SetNodeLabels(ctx context.Context, name string, labels map[string]*string) error
}

// sighting is what a node remembers of one controller's lease.
type sighting struct {
	lease kube.ControllerLease
	since time.Time
	// labelled is the Node's name and whether it has the label, once that has been set.
	labelled string
}

// keepController runs a controller here if that is its place. settled is false while its lease is about to change hands.
func (c *Components) keepController(ctx context.Context, spec units.Spec, self wire.Report, assignment wire.Assignment) (settled bool, _ error) {
	name, runs := string(spec.Name), c.Units.Configured(spec.Name)
	// Started before its API server, it would only back off or exit.
	if !self.APIReady {
		return true, c.Units.Keep(ctx, spec, runs)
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
	seen := c.sightings[spec.Name]
	if seen.lease != lease || seen.since.IsZero() {
		seen.lease, seen.since = lease, time.Now()
	}
	hostname, err := c.Hostname()
	if err != nil {
		return false, err
	}
	view := leaseView{
		holder: holderOf(lease, hostname, assignment, c.Surroundings.Get(), c.ReadyServers.Get()), unrenewed: time.Since(seen.since), duration: lease.Duration,
		runs: runs, leads: self.Leads, onTrial: self.Slots.Trial || c.Units.OnTrial(spec.Name),
	}
	if wanted := fmt.Sprint(self.Name, view.holder == thisNode); seen.labelled != wanted {
		value := map[bool]*string{true: new("")}[view.holder == thisNode]
		// The Node may not exist yet, and the next pass tries again.
		if api.SetNodeLabels(ctx, self.Name, map[string]*string{kube.RunsLabel + name: value}) == nil {
			seen.labelled = wanted
		}
	}
	c.sightings[spec.Name] = seen

	step := place(view)
	if step == takeOver {
		if err := c.Units.Stop(ctx, spec.Name); err != nil {
			return false, err
		}
		err := api.FreeControllerLease(ctx, name, lease)
		slog.Info("taking a controller over", "unit", name, "from", lease.Host, "error", err)
	}
	return step != takeOver && view.holder != nobody && view.unrenewed < lease.Duration/2, c.Units.Keep(ctx, spec, step != stayOff)
}
