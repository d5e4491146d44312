package mirror

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// upkeep is what has no bearing on who may write.
func (h *holder) upkeep(ctx context.Context, v arbiter.View) error {
	own, _ := v.Record.Sides(h.Folder)
	switch {
	case v.Busy:
		return nil
	case own != nil && !own.Made && v.Data != arbiter.Present && v.Data != arbiter.Doubted:
		return h.make(ctx, v.Record, *own)
	case h.slot == nil:
		return nil
	case v.State == arbiter.State{}:
		if own == nil || own.Spoiled {
			return h.detach(ctx)
		}
		return nil
	}
	if v.State.InSync() && !v.Asked {
		h.mu.Lock()
		h.problem = nil
		h.mu.Unlock()
	}
	// The table may have been flushed, or be of the daemon's last run.
	return errors.Join(h.node.guard.admit(ctx, h.Folder, h.Link), h.drawOutline(ctx, v), h.grow(ctx, v), h.keepRate(ctx, v.State))
}

// make gives a new copy its folder: a blank one, or the first of a volume that was local.
func (h *holder) make(ctx context.Context, r arbiter.Record, own arbiter.Copy) error {
	if r.Source.Folder == "" || !own.Current {
		outline := h.Order.Outline
		if outline.Size == 0 && !r.Blank {
			return nil // The other copy has yet to say where it has data.
		}
		h.beside("make the copy", func(s slot) error {
			return h.node.Folders.Make(ctx, h.Folder, func(dir string) error {
				return errors.Join(enlarge(image(dir).disk(), deviceSize(r.Size)), image(dir).makeMeta(ctx, s.Device, r.Lineage, outline, false))
			})
		})
		return nil
	}
	source, data := h.node.Folders.Locate(r.Source.Folder)
	if !h.Order.Bound || data != arbiter.Present || isPublished(source) {
		return nil // Its pods have yet to stop.
	}
	h.beside("copy the local volume", func(slot) error {
		return h.node.Folders.Make(ctx, h.Folder, func(dir string) error {
			return Fill(ctx, dir, r.Size, func(mounted string) error {
				output, err := exec.CommandContext(ctx, "cp", "--archive", "--no-target-directory", source, filepath.Join(mounted, pool.DataName)).CombinedOutput()
				if err != nil {
					return fmt.Errorf("%.300s (%w)", output, err)
				}
				return nil
			})
		})
	})
	return nil
}

// isPublished reports whether a pod has a local volume mounted. In doubt it has.
func isPublished(path string) bool {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Clean(podsDir)))
	return err != nil || slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool { return strings.HasSuffix(m.Root, "/"+filepath.Base(path)) })
}

// growth has the size that the image is known to have, and when more was last tried.
type growth struct {
	image   int64
	triedAt time.Time
}

// grow enlarges the image on both nodes, and then the device and the file system on the primary.
func (h *holder) grow(ctx context.Context, v arbiter.View) error {
	size, s := deviceSize(v.Record.Size), v.State
	switch {
	case h.image == "" || s.Disk.Broken():
	case h.growth.image < size:
		if err := h.image.grow(ctx, size); err != nil {
			return err
		}
		h.growth.image = size
	case !v.Mounted || s.Frozen || time.Since(h.growth.triedAt) < calmPeriod:
	case s.Size < size && s.InSync():
		h.growth.triedAt = time.Now() // It comes to nothing until the peer has enlarged its image.
		h.beside("enlarge the device", func(s slot) error { return s.resize(ctx, "--assume-clean") })
	case s.Size < size && s.Link != arbiter.Connected:
		h.growth.triedAt = time.Now()
		h.beside("enlarge the device", func(s slot) error { return s.resize(ctx, "--assume-peer-has-space") })
	case h.told.Grown < s.Size:
		h.growth.triedAt = time.Now()
		h.beside("enlarge the file system", func(device slot) error {
			_, err := program.Run(ctx, "resize2fs", device.Path())
			if err == nil {
				h.mu.Lock()
				defer h.mu.Unlock()
				h.grown = s.Size
			}
			return err
		})
	}
	return nil
}

// drawOutline is for a peer that is yet to be made.
func (h *holder) drawOutline(ctx context.Context, v arbiter.View) error {
	own, peer := v.Record.Sides(h.Folder)
	if own == nil || !own.Current || peer.Folder == "" || peer.Made || v.State.Link != arbiter.Unlinked || !v.State.Disk.Usable() || h.image == "" {
		h.outline = outline{}
		return nil
	}
	if h.outline.For == peer.Folder {
		return nil
	}
	drawn, err := h.slot.Outline(ctx, h.image.disk())
	if err == nil {
		h.outline = outline{For: peer.Folder, Outline: drawn}
	}
	return err
}

// keepRate is for the copy that catches up, since that asks for the blocks. Each connection begins with the peer's rate.
func (h *holder) keepRate(ctx context.Context, s arbiter.State) error {
	if s.Link != arbiter.Connected || s.Disk != arbiter.Inconsistent {
		h.rate = 0
	} else if h.rate != h.Order.Rate {
		h.rate = h.Order.Rate
		return h.slot.Do(ctx, "disk-options", fmt.Sprintf("--c-max-rate=%dk", max(h.rate, mib)>>10))
	}
	return nil
}
