package pool

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// The folders of a pool.
const (
	volumesDir = "volumes"
	// workDir has snapshots and what is being restored. It is emptied as the daemon starts.
	workDir = "work"
	// copiesDir has the backups of other machines' volumes.
	copiesDir = "copies"
)

const (
	// Without copy-on-write, a database's files are changed in place, except once after each snapshot.
	mountOptions = "noatime,nodatacow"
)

func btrfs(ctx context.Context, args ...string) error {
	_, err := program.Run(ctx, "btrfs", args...)
	return err
}

func format(ctx context.Context, path string, options ...string) error {
	_, err := program.Run(ctx, "mkfs.btrfs", append(options, "--quiet", "--label", label, path)...)
	return err
}

// Measure returns the space of the file system that a path is on.
func Measure(path string) (Space, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := uint64(stat.Frsize)
	return Space{Size: int64(stat.Blocks * block), Free: int64(stat.Bavail * block)}, nil
}

// pool is a mounted one.
type pool struct{ dir, device string }

func (p pool) path(parts ...string) string {
	return filepath.Join(append([]string{p.dir}, parts...)...)
}

// mountedAt returns false if nothing is.
func mountedAt(dir string) (pool, bool) {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir)) // Mounting says what is wrong.
	if len(mounts) == 0 {
		return pool{}, false
	}
	return pool{dir: dir, device: mounts[0].Source}, true
}

// mount takes over what an earlier run of the daemon has mounted.
func mount(ctx context.Context, source, dir, options string) (pool, error) {
	if _, mounted := mountedAt(dir); !mounted {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return pool{}, err
		}
		if _, err := program.Run(ctx, "mount", "-t", "btrfs", "-o", options, source, dir); err != nil {
			return pool{}, err
		}
	}
	p, _ := mountedAt(dir)
	if p.readOnly() {
		return p, nil // Its data can still be read, and a condition says the rest.
	}
	err := errors.Join(os.MkdirAll(p.path(volumesDir), 0o700), os.MkdirAll(p.path(workDir), 0o700), btrfs(ctx, "quota", "enable", dir))
	left, _ := filepath.Glob(p.path(workDir, "*")) // The pattern is sound.
	for _, dir := range left {
		_ = discard(ctx, dir) // It only takes room until the next start.
	}
	return p, err
}

// readOnly is true once btrfs has met an error of the disk.
func (p pool) readOnly() bool {
	var stat unix.Statfs_t
	return unix.Statfs(p.dir, &stat) != nil || stat.Flags&unix.ST_RDONLY != 0
}

// newWork returns a folder of its own for one job.
func (p pool) newWork() (string, error) { return os.MkdirTemp(p.path(workDir), "") }

// discard deletes a job's folder, with the subvolume in it.
func discard(ctx context.Context, work string) error {
	if _, err := os.Lstat(filepath.Join(work, DataName)); err == nil {
		if err := btrfs(ctx, "subvolume", "delete", "--recursive", filepath.Join(work, DataName)); err != nil {
			return err
		}
	}
	return os.RemoveAll(work)
}

// Delete returns once the volume's room is free.
func (*Set) Delete(ctx context.Context, path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := btrfs(ctx, "subvolume", "delete", "--recursive", "--commit-after", path); err != nil {
		return err
	}
	return errors.Join(btrfs(ctx, "subvolume", "sync", filepath.Dir(path)), btrfs(ctx, "filesystem", "sync", filepath.Dir(path)))
}

// recount starts the counting again. btrfs gives that up, and with it the limits, when it drops a large snapshot.
func (p pool) recount(ctx context.Context) error {
	if p.figure("qgroups/inconsistent") == 1 {
		return btrfs(ctx, "quota", "rescan", "--wait", p.dir)
	}
	return nil
}

// figure returns one of the kernel's about the pool, or zero.
func (p pool) figure(name string) (value int64) {
	devices, _ := filepath.Glob(filepath.Join("/sys/fs/btrfs/*/devices", filepath.Base(p.device))) // The pattern is sound.
	for _, path := range devices {
		text, _ := os.ReadFile(filepath.Join(filepath.Dir(filepath.Dir(path)), name))
		value, _ = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	}
	return value
}

// space counts what is written and still in memory as used. statfs does not, and with much memory a pool would be full before it showed.
func (p pool) space() (Space, error) {
	space, err := Measure(p.dir)
	space.Free = max(0, space.Free-p.figure("allocation/data/bytes_may_use")-p.figure("allocation/data/bytes_reserved"))
	return space, err
}
