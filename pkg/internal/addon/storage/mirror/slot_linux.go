package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

const (
	// runDir has a folder for each slot that the kernel has. The helper /usr/lib/nodeinit/drbd-helper knows it too.
	runDir  = units.RunDir + "-mirrors"
	workDir = runDir + "/work"
	// stoppingFile keeps the daemon from undoing a Stop.
	stoppingFile = runDir + "/stopping"
	podsDir      = "/var/lib/kubelet/pods/"

	// Unit runs Stop once the pods have stopped.
	Unit units.Name = "nodeinit-mirrors"
	// stopTimeout is for writing out what the pods have left, and for a grant if the peer is gone.
	stopTimeout  = 30 * time.Second
	flushTimeout = 10 * time.Second
	majorNumber  = 147
)

// slot is a volume's device, and what belongs to that for the length of a boot.
type slot struct{ drbd.Device }

// tenancy lets the daemon's next run go on with a copy, also without a leader.
type tenancy struct {
	Folder string `json:"folder"`
	Order  order  `json:"order"`
	// Link and PeerFolder are what the kernel was last told.
	Link       drbd.Link `json:"link"`
	PeerFolder string    `json:"peerFolder"`
}

func (s slot) path(name string) string { return filepath.Join(runDir, s.Name(), name) }
func (s slot) mountDir() string        { return s.path("mount") }

func (s slot) tenancyFile() state.File[tenancy] {
	return state.File[tenancy]{Path: s.path("tenancy.json"), Format: 1}
}

func slotsInUse() (all []slot) {
	entries, _ := os.ReadDir(runDir) // Most nodes have none.
	for _, entry := range entries {
		var s slot
		if _, err := fmt.Sscanf(entry.Name(), "mirror%d", &s.Device); err == nil {
			all = append(all, s)
		}
	}
	return all
}

// mounts returns whether the file system is mounted, and where pods have it.
func (s slot) mounts() (mounted bool, published []string, _ error) {
	all, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Major != majorNumber || m.Minor != int(s.Device), false
	})
	for _, m := range all {
		if mounted = mounted || m.Mountpoint == s.mountDir(); strings.HasPrefix(m.Mountpoint, podsDir) {
			published = append(published, m.Mountpoint)
		}
	}
	return mounted, published, err
}

// promoteAlone has the kernel's helper agree for the length of one command.
func (s slot) promoteAlone(ctx context.Context) error {
	if err := os.WriteFile(s.path("granted"), nil, 0o600); err != nil {
		return err
	}
	return errors.Join(s.Do(ctx, "primary"), s.withdrawGrant())
}

func (s slot) withdrawGrant() error { return os.RemoveAll(s.path("granted")) }

// resize first holds the file system still. DRBD waits for the writes under way, and takes no other command meanwhile.
// If the peer were lost just then, nothing could thaw them.
func (s slot) resize(ctx context.Context, how string) error {
	defer s.letGo(context.WithoutCancel(ctx))
	if _, err := program.Run(ctx, "fsfreeze", "--freeze", s.mountDir()); err != nil {
		return err
	}
	return s.Do(ctx, "resize", how)
}

// letGo undoes that, and the pods' pause of a daemon that has died in between.
func (s slot) letGo(ctx context.Context) {
	if mounted, published, _ := s.mounts(); mounted {
		_ = groupsOf(published).resume()                                // Mostly they are not paused.
		_, _ = program.Run(ctx, "fsfreeze", "--unfreeze", s.mountDir()) // Mostly it is not frozen.
	}
}

func (s slot) release(ctx context.Context) error {
	if err := unmount(s.mountDir()); err != nil {
		return err
	}
	return s.Do(ctx, "secondary")
}

// abort kills first. A process that waits for a frozen write cannot end, but never runs again.
func (s slot) abort(ctx context.Context) error {
	_, published, err := s.mounts()
	if err = errors.Join(err, groupsOf(published).kill()); err != nil {
		return err
	}
	if state := s.State(); !state.Frozen && !state.Disk.Broken() {
		s.flush(ctx, flushTimeout) // A claim that was deleted under its pod goes to the trash with all that it has written.
	}
	return s.Abort(ctx)
}

// flush writes out what pods have not synced themselves, as far as it can in time.
func (s slot) flush(ctx context.Context, timeout time.Duration) {
	ended := make(chan struct{})
	go func() { // A process that waits for a frozen write cannot be killed.
		defer close(ended)
		_, _ = program.Run(ctx, "sync", "--file-system", s.mountDir())
	}()
	watch.Wait(ctx, timeout, ended)
}

func (s slot) vacate(ctx context.Context) error {
	if err := s.Down(ctx); err != nil {
		return err
	}
	// The folder for the mount is gone by now, and nothing may reach into one that is not.
	if err := unmount(s.mountDir()); err != nil {
		return err
	}
	return os.RemoveAll(s.path(""))
}

// Stop takes every copy from the kernel while the network is still up, or a shutdown would wait for frozen writes for good.
func Stop(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(runDir, 0o700), os.WriteFile(stoppingFile, nil, 0o600)); err != nil {
		return err
	}
	defer os.Remove(stoppingFile)
	all := slotsInUse()
	failures := make([]error, len(all))
	var stopping sync.WaitGroup
	for i, s := range all {
		stopping.Go(func() { failures[i] = s.stop(ctx) })
	}
	stopping.Wait()
	return errors.Join(failures...)
}

func (s slot) stop(ctx context.Context) error {
	if s.State().Primary {
		defer time.AfterFunc(stopTimeout, func() { slog.Warn("giving up on a frozen volume", "device", s.Path(), "error", s.abort(ctx)) }).Stop()
		_, published, err := s.mounts()
		err = errors.Join(err, groupsOf(published).kill())
		for _, path := range published {
			err = errors.Join(err, unix.Unmount(path, unix.MNT_DETACH))
		}
		s.flush(ctx, stopTimeout) // The unmount does it too, unless a container lingers.
		if err = errors.Join(err, s.release(ctx)); err != nil {
			return errors.Join(err, s.abort(ctx))
		}
	}
	return s.vacate(ctx)
}
