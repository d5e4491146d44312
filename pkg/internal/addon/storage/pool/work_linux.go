package pool

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// DataName is the name of a volume's top folder in a job's folder. A copy of that keeps its owner and mode too.
const DataName = "data"

// racyTime is longer than a page of a mapped file stays writable without a change to the file's times.
const racyTime = 2 * time.Minute

// Work is a subvolume that is no volume, in a folder of its own.
type Work struct {
	// Dir holds it as DataName.
	Dir  string
	pool pool
}

// Discard deletes what is left of it.
func (w Work) Discard(ctx context.Context) error { return discard(context.WithoutCancel(ctx), w.Dir) }

// Begin makes an empty one, where the next volume belongs. No pod can reach it yet.
func (s *Set) Begin(ctx context.Context) (Work, error) {
	p, err := s.forNew(ctx)
	if err != nil {
		return Work{}, err
	}
	dir, err := p.newWork()
	if err != nil {
		return Work{}, err
	}
	w, data := Work{Dir: dir, pool: p}, filepath.Join(dir, DataName)
	if err = btrfs(ctx, "subvolume", "create", data); err == nil {
		err = os.Chmod(data, 0o777) // A pod may run as anybody.
	}
	if err != nil {
		return Work{}, errors.Join(err, w.Discard(ctx))
	}
	return w, nil
}

// Sync puts all of it on the disk.
func (w Work) Sync(ctx context.Context) error { return btrfs(ctx, "filesystem", "sync", w.Dir) }

// Data returns its path.
func (w Work) Data() string { return filepath.Join(w.Dir, DataName) }

// Keep makes it a volume, and returns its path.
func (w Work) Keep(name string) (string, error) {
	path := w.pool.path(volumesDir, name)
	return path, state.Rename(w.Data(), path)
}

// Snapshot takes the volume at a path as it is now, as a power cut would leave it.
func (s *Set) Snapshot(ctx context.Context, path string) (Work, error) {
	p, mounted := s.mounted.Get()[s.IDOf(path)]
	if !mounted {
		return Work{}, errors.New("its disk is missing")
	}
	if nested, err := program.Run(ctx, "btrfs", "subvolume", "list", "-o", path); err != nil {
		return Work{}, err
	} else if first, _, _ := strings.Cut(nested, "\n"); first != "" {
		return Work{}, fmt.Errorf("a pod has made a btrfs subvolume in it, which a snapshot would leave out: %s", first)
	}
	if err := s.credit(ctx, path); err != nil {
		slog.Warn("a volume may count as full early", "path", path, "error", err)
	}
	dir, err := p.newWork()
	if err != nil {
		return Work{}, err
	}
	w, began := Work{Dir: dir, pool: p}, time.Now()
	if err = btrfs(ctx, "subvolume", "snapshot", path, w.Data()); err == nil {
		err = MarkRacy(ctx, w.Data(), began)
	}
	if err != nil {
		return Work{}, errors.Join(err, w.Discard(ctx))
	}
	return w, nil
}

// MarkRacy changes the ctime of the files that were being written when a snapshot was taken. Such a file can have its last write's times in this
// snapshot, and that write's data only in the next. An incremental backup would then take it for unchanged.
func MarkRacy(ctx context.Context, root string, taken time.Time) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return errors.Join(err, ctx.Err())
		}
		info, err := entry.Info()
		if err == nil && ChangedAt(info).After(taken.Add(-racyTime)) {
			err = os.Chtimes(path, time.Now(), time.Time{})
		}
		return err
	})
}

// ChangedAt returns a file's ctime, which no program can set.
func ChangedAt(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
