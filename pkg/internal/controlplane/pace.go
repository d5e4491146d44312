package controlplane

import (
	"log/slog"
	"path/filepath"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/state"
	"github.com/nodeinit/nodeinit/pkg/internal/units"
)

// slowStart is several times what an API server takes to start on a small PC.
const slowStart = 40 * time.Second

// pace tells a slow machine by how long its API server takes to start. The verdict
// holds for the boot, since a change restarts the controllers.
type pace struct {
	startedAt time.Time
	slow      bool
}

func paceFile() state.File[bool] {
	return state.File[bool]{Path: filepath.Join(units.RunDir, "slow.json"), Format: 1}
}

// observe takes whether the API server has been started, and whether it is ready.
func (p *pace) observe(now time.Time, started, ready bool) (becameSlow bool) {
	switch {
	case !started:
		p.startedAt = now
	case ready && !p.startedAt.IsZero():
		becameSlow = !p.slow && now.Sub(p.startedAt) > slowStart
		p.startedAt, p.slow = time.Time{}, p.slow || becameSlow
	}
	return becameSlow
}

func (c *Components) followPace(started, ready bool) {
	if c.pace.observe(time.Now(), started, ready) {
		slog.Info("this machine is slow, so its controllers get longer leases", "error", paceFile().Save(true))
	}
}
