package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
)

// slowStart is several times what an API server takes to start on a small PC.
const slowStart = 40 * time.Second

// slowAPIServerWeight lies between etcd's and the default. With no more of a slow CPU than each of its
// clients, the API server finishes no handshake before they give up and begin another.
const slowAPIServerWeight = 600

// pace tells a slow machine by how long its API server takes to start. The verdict
// holds for the boot, since a change restarts the controllers.
type pace struct {
	startedAt time.Time
	slow      bool
}

func (c *Components) paceFile() state.File[bool] {
	return state.File[bool]{Path: filepath.Join(c.RunDir, "slow.json"), Format: 1}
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

func (c *Components) followPace(ctx context.Context, started, ready bool) {
	if c.pace.observe(time.Now(), started, ready) {
		err := errors.Join(c.Units.SetCPUWeight(ctx, component.APIServerUnit, slowAPIServerWeight), c.paceFile().Save(true))
		slog.Info("this machine is slow, so its API server gets more of the CPU and its controllers longer leases", "error", err)
	}
}
