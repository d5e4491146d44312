package mirror

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// mountOptions give deleted blocks back to the pool, and do not fill the tables of a larger file system with zeros.
const mountOptions = "discard,noinit_itable,errors=remount-ro"

// image is a copy's folder. It has the file system in "disk", and DRBD's metadata beside it.
type image string

func (i image) disk() string { return filepath.Join(string(i), "disk") }

func (i image) meta(lineage int64) string {
	return filepath.Join(string(i), fmt.Sprint("meta-", lineage))
}

func (i image) used() int64 {
	var stat unix.Stat_t
	_ = unix.Stat(i.disk(), &stat) // What is not there takes nothing.
	return stat.Blocks * 512
}

// enlarge makes a sparse file, or a longer one.
func enlarge(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() < size {
		err = errors.Join(file.Truncate(size), file.Sync())
	}
	return errors.Join(err, file.Close())
}

// makeMeta gives the file its name only once it is finished.
func (i image) makeMeta(ctx context.Context, device drbd.Device, lineage int64, o drbd.Outline, whole bool) error {
	fresh := i.meta(lineage) + ".new"
	if err := errors.Join(os.RemoveAll(fresh), enlarge(fresh, metaSize)); err != nil {
		return err
	}
	if err := device.WriteMeta(ctx, fresh, o, whole); err != nil {
		return err
	}
	return state.Rename(fresh, i.meta(lineage))
}

var errHalfCopied = errors.New("it was still catching up, and is no whole file system")

func (i image) metas() []string {
	paths, _ := filepath.Glob(filepath.Join(string(i), "meta-*[0-9]")) // The pattern is sound.
	return paths
}

// checkWhole is for an image that is not attached.
func (i image) checkWhole(ctx context.Context) error {
	for _, path := range i.metas() {
		// drbdmeta refuses the number of a device that is attached, and no volume has this one.
		if said, err := drbd.Device(slots).Meta(ctx, path, "dstate"); err != nil {
			return err
		} else if strings.HasPrefix(said, string(arbiter.Inconsistent)) {
			return errHalfCopied
		}
	}
	return nil
}

// declare has DRBD take the image for the volume, whatever it thought of it before.
func (i image) declare(ctx context.Context, device drbd.Device, lineage int64) error {
	former := i.metas()
	if err := i.checkWhole(ctx); err != nil {
		return err
	}
	info, err := os.Stat(i.disk())
	if err == nil {
		err = i.makeMeta(ctx, device, lineage, drbd.Outline{Generation: rand.Uint64() | 1<<32, Size: info.Size()}, true)
	}
	for _, path := range former {
		if err == nil {
			err = os.Remove(path)
		}
	}
	return err
}

// attach gives the kernel the copy of a record.
func (i image) attach(ctx context.Context, device drbd.Device, r arbiter.Record, own arbiter.Copy) error {
	if _, err := os.Stat(i.meta(r.Lineage)); errors.Is(err, os.ErrNotExist) && own.Current {
		if err := errors.Join(device.Down(ctx), i.declare(ctx, device, r.Lineage)); err != nil {
			return err
		}
	}
	if _, err := os.Stat(i.disk()); err != nil {
		return err
	}
	if err := enlarge(i.disk(), deviceSize(r.Size)); err != nil {
		return err
	}
	// DRBD holds the loop devices open, and they go when it lets go.
	data, err := pool.AttachLoop(i.disk())
	if err != nil {
		return err
	}
	defer data.Close()
	meta, err := pool.AttachLoop(i.meta(r.Lineage))
	if err != nil {
		return err
	}
	defer meta.Close()
	return device.Attach(ctx, data.Name(), meta.Name())
}

// grow enlarges an image that is attached.
func (i image) grow(ctx context.Context, size int64) error {
	if err := enlarge(i.disk(), size); err != nil {
		return err
	}
	loops, err := program.Run(ctx, "losetup", "--noheadings", "--output", "NAME", "--associated", i.disk())
	for _, loop := range strings.Fields(loops) {
		err = errors.Join(err, pool.FollowFile(loop))
	}
	return err
}

// format makes a file system whose folder "data" is the volume, so that a pod finds no lost+found in it.
func format(ctx context.Context, path string) error {
	template, err := os.MkdirTemp(workDir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(template)
	data := filepath.Join(template, pool.DataName)
	if err := errors.Join(os.Mkdir(data, 0o777), os.Chmod(data, 0o777)); err != nil { // A pod may run as anybody.
		return err
	}
	_, err = program.Run(ctx, "mkfs.ext4", "-q", "-F", "-T", "default", "-m", "0", "-J", fmt.Sprint("size=", journalSize/mib), "-E", "nodiscard,assume_storage_prezeroed=1", "-d", template, path)
	return err
}

func hasFileSystem(path string) (bool, error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var magic [2]byte
	_, err = file.ReadAt(magic[:], 1080)
	return magic == [2]byte{0x53, 0xef}, err
}

// mount first replays the journal, and makes the repairs that cannot lose anything.
func mount(ctx context.Context, device, dir string) error {
	_, err := program.Run(ctx, "e2fsck", "-p", device)
	if err := fsckFailure(err); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(device, dir, "ext4", unix.MS_NOATIME, mountOptions))
}

// fsckFailure is nil if e2fsck has found nothing or repaired all. One that was cut short says nothing of the file system.
func fsckFailure(err error) error {
	const repaired = 1
	switch failed, exited := errors.AsType[*exec.ExitError](err); {
	case err == nil, exited && failed.ExitCode() == repaired:
		return nil
	case !exited, failed.ExitCode() < 0:
		return fmt.Errorf("the check of its file system did not finish: %w", err)
	}
	return fmt.Errorf("its file system is damaged, so restore it from a backup: %w", err)
}

// unmount removes the folder, which also takes the mount from any container that has got a copy of it.
func unmount(dir string) error {
	if err := unix.Unmount(dir, 0); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return os.NewSyscallError("umount", err)
	}
	if err := unix.Rmdir(dir); !errors.Is(err, unix.ENOENT) {
		return os.NewSyscallError("rmdir", err)
	}
	return nil
}

// open mounts an image that DRBD does not have, for the length of a call.
func (i image) open(ctx context.Context, use func(dir string) error) error {
	dir, err := os.MkdirTemp(workDir, "")
	if err != nil {
		return err
	}
	loop, err := pool.AttachLoop(i.disk())
	if err == nil {
		err = errors.Join(mount(ctx, loop.Name(), dir), loop.Close())
	}
	if err == nil {
		err = use(dir)
	}
	return errors.Join(err, unmount(dir))
}

// Fill makes the first copy of a volume in an empty folder. In the dir that fill gets, the volume is the folder "data".
func Fill(ctx context.Context, folder string, size int64, fill func(dir string) error) error {
	i := image(folder)
	if err := errors.Join(os.MkdirAll(workDir, 0o700), enlarge(i.disk(), deviceSize(size))); err != nil {
		return err
	}
	if err := format(ctx, i.disk()); err != nil {
		return err
	}
	return i.open(ctx, func(dir string) error {
		if err := fill(dir); err != nil {
			return err
		}
		_, err := program.Run(ctx, "sync", "--file-system", dir) // Unlike an unmount, it reports a pool that is full.
		return err
	})
}

// read opens a snapshot of a copy, which is as a power cut would have left it.
func (i image) read(ctx context.Context, taken time.Time, read func(ctx context.Context, dir string) error) error {
	return i.open(ctx, func(dir string) error {
		if err := pool.MarkRacy(ctx, dir, taken); err != nil {
			return err
		}
		return read(ctx, dir)
	})
}
