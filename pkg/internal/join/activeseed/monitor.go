package activeseed

import (
	"context"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const seedCheckPeriod = 30 * time.Second

// SeedMonitor says what the node's seed asks for and does not get.
type SeedMonitor struct {
	Home datadir.Home
	// Seed is the card's, and Config what the node runs with.
	Seed       *seed.Seed
	Config     watch.View[config.Config]
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	Board      *health.Board
}

// Run checks now and then until ctx ends.
func (m *SeedMonitor) Run(ctx context.Context) error {
	sources, name, role, ranges := m.Board.Reporter(), m.Board.Reporter(), m.Board.Reporter(), m.Board.Reporter()
	kept, _, _ := m.Home.SeedFile().Load() // Await has reported what is wrong with either.
	found, _ := kept.Find()
	for readAt := time.Now(); ; {
		if time.Since(readAt) >= seedCheckPeriod {
			readAt = time.Now()
			sources.Set(checkSources(found))
		}
		contact, contactChanged := m.Contact.Watch()
		assignment, changed := m.Assignment.Watch()
		current, configChanged := m.Config.Watch()
		ranges.Set(checkRanges(m.Seed.Config, assignment.Settings))
		if contact.Leader.IsValid() && !contact.Removed {
			id := m.Self.Get().ID
			name.Set(checkHostname(m.Seed.Hostname, assignment))
			role.Set(checkRole(current.Role, slices.ContainsFunc(assignment.Voters(), func(voter wire.Member) bool { return voter.Node == id })))
		}
		if !watch.Wait(ctx, seedCheckPeriod, contactChanged, changed, configChanged) {
			return nil
		}
	}
}

func checkSources(found seed.Found) health.Condition {
	where, edited := found.Edited()
	if !edited {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.SeedEdited,
		Cause:  "the seed in " + where + " was edited after the node had read it",
		Remedy: "Reboot the machine to apply the edit. Any reboot does, also one for an upgrade.",
	}
}
