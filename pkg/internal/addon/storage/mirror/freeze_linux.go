package mirror

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// DRBD 8.4 loses a flush that is under way as it freezes: a thaw ends only what is in its transfer log, where flushes are not.
// The process then waits until the next boot. A peer that goes silent is harmless, since the pods wait for their writes by then.

const (
	// pauseTimeout is less than the silence after which the leader gives the volume to the other copy.
	pauseTimeout = 5 * time.Second
	// lostAfter is longer than DRBD lets a write wait for the peer.
	lostAfter = 45 * time.Second
)

func (s slot) freeze(ctx context.Context) error {
	return s.betweenFlushes(ctx, func() error { return s.Do(ctx, "suspend-io") })
}

// hangUp freezes a primary too.
func (s slot) hangUp(ctx context.Context) error {
	if state := s.State(); !state.Primary || state.Link != arbiter.Connected {
		return s.Disconnect(ctx)
	}
	return s.betweenFlushes(ctx, func() error { return s.Disconnect(ctx) })
}

// betweenFlushes pauses the pods for the length of a command that freezes the device.
func (s slot) betweenFlushes(ctx context.Context, command func() error) error {
	_, published, err := s.mounts()
	pods := groupsOf(published)
	err = errors.Join(err, pods.pause())
	for began := time.Now(); !pods.paused() && !s.State().Frozen && time.Since(began) < pauseTimeout; {
		if !watch.Wait(ctx, 10*time.Millisecond) {
			break
		}
	}
	return errors.Join(err, command(), pods.resume())
}

// checkForLostWrite reboots the machine, since nothing else ends such a write.
func (h *holder) checkForLostWrite(ctx context.Context, s arbiter.State) {
	if !s.Primary || s.Frozen {
		h.flowingSince = time.Now()
	}
	if time.Since(h.flowingSince) < lostAfter || time.Since(h.checkedAt) < calmPeriod {
		return
	}
	if h.checkedAt = time.Now(); h.slot.LongestHeld() > lostAfter {
		h.fail("write to it", errors.New("the kernel has lost a write, so the machine reboots"))
		slog.Warn("cannot reboot", "error", h.slot.rebootAtOnce(ctx))
	}
}

// rebootAtOnce is a power cut with all other file systems written out. A shutdown in order would wait for this one at each of its steps.
func (s slot) rebootAtOnce(ctx context.Context) error {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("ext4", "btrfs")) // All that matters has been synced anyway.
	synced := make(chan struct{})
	go func() {
		defer close(synced)
		seen := map[[2]int]bool{{majorNumber, int(s.Device)}: true}
		// Volumes lie in files of what was mounted before them.
		for _, m := range slices.Backward(mounts) {
			if device := [2]int{m.Major, m.Minor}; !seen[device] {
				seen[device] = true
				_, _ = program.Run(ctx, "sync", "--file-system", m.Mountpoint)
			}
		}
		_, _ = program.Run(ctx, "journalctl", "--sync")
	}()
	watch.Wait(ctx, stopTimeout, synced)
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}
