package pool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// shrinkPause follows a failure, since each try may move much data.
const shrinkPause = 10 * time.Minute

// allocate need not sync: btrfs has the loop device do that before it relies on the new blocks.
func allocate(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(os.NewSyscallError("fallocate", unix.Fallocate(int(file.Fd()), 0, 0, size)), file.Close())
}

// makeFile gives the file its name only once it is a pool.
func (s *Set) makeFile(ctx context.Context) error {
	partition, err := Measure(filepath.Dir(s.File))
	if err != nil {
		return err
	}
	if partition.Free < leastSize*3/2 {
		return fmt.Errorf("the data partition has only %s free, and the first volume needs %s", humanize.IBytes(uint64(partition.Free)), humanize.IBytes(leastSize*3/2))
	}
	blank := s.File + ".new"
	defer os.Remove(blank)
	if err := errors.Join(os.RemoveAll(blank), allocate(blank, leastSize)); err != nil {
		return err
	}
	if err := format(ctx, blank, "--nodiscard"); err != nil {
		return err
	}
	return state.Rename(blank, s.File)
}

func (s *Set) mountFile(ctx context.Context) (pool, error) {
	info, err := os.Stat(s.File)
	if err != nil {
		return pool{}, err
	}
	if err := allocate(s.File, info.Size()); err != nil { // A copy of it may have holes.
		slog.Warn("cannot allocate all of the volumes' file", "error", err)
	}
	dir := filepath.Join(s.Dir, DataPartition)
	p, mounted := mountedAt(dir)
	if !mounted {
		loop, err := AttachLoop(s.File)
		if err != nil {
			return p, err
		}
		defer loop.Close()
		p.device = loop.Name()
	}
	if p, err = mount(ctx, p.device, dir, mountOptions+",nodiscard"); err != nil {
		return p, err
	}
	// This keeps fstrim from making holes, on a machine that may write there.
	_ = os.WriteFile(filepath.Join("/sys/block", filepath.Base(p.device), "queue/discard_max_bytes"), []byte("0"), 0)
	if FollowFile(p.device) == nil { // The last run may have ended between the steps of a change in size.
		_ = btrfs(ctx, "filesystem", "resize", "max", p.dir)
	}
	return p, nil
}

// grow and shrink keep the file at least as large as the file system in it, at every step.
func (s *Set) grow(ctx context.Context, p pool, size int64) error {
	if err := allocate(s.File, size); err != nil {
		return err
	}
	if err := FollowFile(p.device); err != nil {
		return err
	}
	return btrfs(ctx, "filesystem", "resize", strconv.FormatInt(size, 10), p.dir)
}

func (s *Set) shrink(ctx context.Context, p pool, size int64) error {
	if err := btrfs(ctx, "filesystem", "resize", strconv.FormatInt(size, 10), p.dir); err != nil {
		return err
	}
	if err := btrfs(ctx, "filesystem", "sync", p.dir); err != nil {
		return err
	}
	if err := os.Truncate(s.File, size); err != nil {
		return err
	}
	return FollowFile(p.device)
}

// fit takes one step towards the size that the file should have, and returns how soon the next is due.
func (s *Set) fit(ctx context.Context) time.Duration {
	s.sizing.Lock()
	defer s.sizing.Unlock()
	p, mounted := s.mounted.Get()[DataPartition]
	if !mounted || p.readOnly() {
		return checkPeriod
	}
	inside, err := p.space()
	partition, partitionErr := Measure(s.File)
	if errors.Join(err, partitionErr) != nil {
		return checkPeriod
	}
	s.filling = s.filling.after(inside, time.Now())
	switch size := nextSize(inside, partition, s.filling.burst); {
	case size > inside.Size:
		err = s.grow(ctx, p, size)
	case size < inside.Size && time.Since(s.shrinkFailed) > shrinkPause:
		if err = s.shrink(ctx, p, size); err != nil {
			s.shrinkFailed = time.Now()
		}
	default:
		return nextLook(inside)
	}
	if err != nil {
		slog.Warn("cannot resize the volumes' file", "error", err)
		return checkPeriod
	}
	// btrfs counts some of the new room as used, which is no burst.
	if inside, err = p.space(); err == nil {
		s.filling.used, s.filling.at = inside.Size-inside.Free, time.Now()
	}
	return 0
}

func (s *Set) keepFitting(ctx context.Context) {
	for {
		_, changed := s.mounted.Watch()
		if !watch.Wait(ctx, s.fit(ctx), changed) {
			return
		}
	}
}
