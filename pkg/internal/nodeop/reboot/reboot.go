// Package reboot is a node's part in an order to reboot.
package reboot

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// BootID returns a text that is new at each boot. The kernel's own is shared by containers.
func BootID() (string, error) {
	file := state.File[string]{Path: filepath.Join(units.RunDir, "boot.json"), Format: 1}
	id, found, err := file.Load()
	if found {
		return id, err
	}
	id = strings.ToLower(rand.Text()[:16])
	return id, file.Save(id)
}

// hearTime lets the other voters hear of a shutdown before this one's takes the quorum away.
const hearTime = wire.CheckInHold + time.Second

// Machine is systemd.
type Machine interface {
	Reboot(ctx context.Context) error
	PowerOff(ctx context.Context) error
}

// Rebooter carries out an order to reboot or to shut down. The order names a boot, so it is followed once.
type Rebooter struct {
	Units      Machine
	Boot       string
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
}

// Run waits for the order.
func (r *Rebooter) Run(ctx context.Context) error {
	order, err := r.Assignment.Await(ctx, func(a wire.Assignment) bool { return a.EndBoot == r.Boot })
	switch {
	case err != nil:
		return err
	case !order.PowerOff:
		return r.Units.Reboot(ctx)
	case r.Self.Get().Votes(order) && !watch.Wait(ctx, hearTime):
		return nil
	}
	return r.Units.PowerOff(ctx)
}
