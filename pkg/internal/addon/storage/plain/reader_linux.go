// Package plain reads a volume that is a plain folder on ext4, which has no snapshots, as it is at one moment.
package plain

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
)

const (
	// longestPause is less than the three failures of a liveness probe take by default.
	longestPause = 25 * time.Second
	// tick is longer than a step of the clock that files get their times from.
	tick = 20 * time.Millisecond
)

var errChanged = errors.New("the volume is a plain folder, which has no snapshots, and it changed while it was read. " +
	"Stop its pods for one backup, and run `nodeinit volume restore` from that, which gives it a volume that has them")

// IsChanged reports whether a read failed because the folder was written to. It goes by the text, which is all that another node gets.
func IsChanged(err error) bool {
	return err != nil && strings.Contains(err.Error(), errChanged.Error())
}

// Reader reads one folder at a time.
type Reader struct {
	// Dir is its own, and must not outlast a boot.
	Dir string
	// Socket is containerd's.
	Socket string

	mu sync.Mutex
}

// Run undoes what a daemon that was killed has left.
func (r *Reader) Run(ctx context.Context) error {
	r.mu.Lock()
	r.resume(ctx)
	r.mu.Unlock()
	<-ctx.Done()
	return nil
}

// ReadOnce fails if anything was written meanwhile.
func (r *Reader) ReadOnce(ctx context.Context, path string, read func(ctx context.Context, dir string) error) error {
	return r.showing(path, func() error { return r.pass(ctx, path, read) })
}

// ReadTwice is for a reader that passes over what it has read before. If anything was written during
// its first pass, the folder's containers are paused for a second one.
func (r *Reader) ReadTwice(ctx context.Context, path string, read func(ctx context.Context, dir string) error) error {
	return r.showing(path, func() error {
		if err := r.pass(ctx, path, read); !errors.Is(err, errChanged) {
			return err
		}
		paused, cancel := context.WithTimeout(ctx, longestPause)
		defer cancel()
		defer r.resume(ctx)
		if err := r.pause(paused, path); err != nil {
			return fmt.Errorf("pause its containers: %w", err)
		}
		slog.Info("paused the containers of a volume for its backup", "folder", filepath.Base(path))
		err := r.pass(paused, path, read)
		if err != nil && paused.Err() != nil && ctx.Err() == nil {
			return errChanged
		}
		return err
	})
}

// showing mounts a folder under the name that a snapshot has.
func (r *Reader) showing(path string, use func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	view := filepath.Join(r.Dir, pool.DataName)
	_ = unix.Unmount(view, unix.MNT_DETACH) // A daemon that was killed leaves it.
	if err := os.MkdirAll(view, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(path, view, "", unix.MS_BIND, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	defer func() { _ = unix.Unmount(view, unix.MNT_DETACH) }()
	return use()
}

// pass does not trust a pause: it succeeds only if no file has changed.
func (r *Reader) pass(ctx context.Context, path string, read func(ctx context.Context, dir string) error) error {
	// After a flush, the next write to a mapped page changes its file's times again.
	if err := flush(path); err != nil {
		return err
	}
	time.Sleep(2 * tick)
	began := time.Now().Add(-tick)
	err := read(ctx, r.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if changed := checkUnchanged(ctx, path, began); changed != nil {
		return changed
	}
	return err
}

func flush(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd())))
}

// checkUnchanged passes over times that lie ahead, which are from when the clock was wrong.
func checkUnchanged(ctx context.Context, root string, since time.Time) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) || err == nil && pool.ChangedAt(info).After(since) && !pool.ChangedAt(info).After(time.Now().Add(tick)) {
			return errChanged
		}
		return errors.Join(err, ctx.Err())
	})
}
