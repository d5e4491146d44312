package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

func (h *holder) take(ctx context.Context, step arbiter.Step, v arbiter.View) error {
	switch step {
	case arbiter.Attach:
		return h.attach(ctx)
	case arbiter.Detach:
		return h.detach(ctx)
	case arbiter.Connect:
		return h.connect(ctx)
	case arbiter.Disconnect:
		return h.slot.hangUp(ctx)
	case arbiter.Pair:
		return h.slot.Do(ctx, "new-current-uuid", "--clear-bitmap")
	case arbiter.Promote:
		return h.slot.Do(ctx, "primary")
	case arbiter.PromoteAlone:
		return h.slot.promoteAlone(ctx)
	case arbiter.Freeze:
		return h.slot.freeze(ctx)
	case arbiter.Thaw:
		return h.slot.Do(ctx, "resume-io")
	case arbiter.Abort:
		return h.slot.abort(ctx)
	case arbiter.Mount:
		h.beside(string(step), func(s slot) error { return mountVolume(ctx, s, v.Record.Blank) })
	case arbiter.Release:
		h.release(ctx, v)
	case arbiter.Wait:
		return h.upkeep(ctx, v)
	}
	return nil
}

// beside runs a job that waits for the volume or takes long. One runs at a time.
func (h *holder) beside(what string, job func(slot) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.startJob(what, job)
}

func (h *holder) startJob(what string, job func(slot) error) {
	h.busy = true
	s := *cmp.Or(h.slot, &slot{drbd.Device(h.Order.Record.Slot)})
	h.jobs.Go(func() {
		err := job(s)
		if err != nil {
			h.fail(what, err)
			time.Sleep(2 * urgentPeriod)
		}
		h.mu.Lock()
		if h.busy = false; err == nil {
			h.problem = nil
		}
		h.mu.Unlock()
		h.wake()
	})
}

func (h *holder) wake() { h.wakes.Update(func(n *int) { *n++ }) }

// release yields to a pod that has come since the view was taken.
func (h *holder) release(ctx context.Context, v arbiter.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v.Asked || time.Since(h.askedAt) >= askedFor {
		h.view.Mounted = false
		h.startJob(string(arbiter.Release), func(s slot) error { return s.release(ctx) })
	}
}

// mountVolume formats only what the record calls blank and what has no file system.
func mountVolume(ctx context.Context, s slot, blank bool) error {
	formatted, err := hasFileSystem(s.Path())
	if err == nil && blank && !formatted {
		err = format(ctx, s.Path())
	}
	if err != nil {
		return err
	}
	return mount(ctx, s.Path(), s.mountDir())
}

func (h *holder) attach(ctx context.Context) error {
	// Unlike Ensure, Start fails during a shutdown, when nothing would take the copy from the kernel again.
	if err := errors.Join(os.MkdirAll(workDir, 0o700), h.node.Units.Ensure(ctx, units.Spec{Name: Unit}), h.node.Units.Start(ctx, Unit)); err != nil {
		return err
	}
	if h.slot == nil {
		s := slot{drbd.Device(h.Order.Record.Slot)}
		if err := os.Mkdir(s.path(""), 0o700); err != nil {
			return fmt.Errorf("a deleted volume still has its device: %w", err)
		}
		h.mu.Lock()
		h.slot = &s
		h.mu.Unlock()
	}
	if err := h.slot.tenancyFile().Save(h.tenancy); err != nil {
		return err
	}
	own, _ := h.Order.Record.Sides(h.Folder)
	h.growth = growth{}
	return h.image.attach(ctx, h.slot.Device, h.Order.Record, *own)
}

func (h *holder) detach(ctx context.Context) error {
	if err := h.slot.vacate(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	h.slot = nil
	h.mu.Unlock()
	return h.node.guard.admit(ctx, h.Folder, drbd.Link{})
}
