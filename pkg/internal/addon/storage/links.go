package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
)

// Pools hold the data of every volume that is not a plain folder. The folder of volumes has a link to each. Only the link is
// moved to the trash or held back, and while its disk is missing it leads nowhere, so no pod gets an empty folder.
type Pools interface {
	// Volumes returns the paths of all in the pools that are mounted.
	Volumes() []string
	Changed() <-chan struct{}
	IDOf(path string) string
	IsMounted(path string) bool
	Limit(ctx context.Context, path string, size int64) error
	Use(ctx context.Context, path string, exact bool) (used, limit int64, _ error)
	Delete(ctx context.Context, path string) error
}

// pooledAt returns where the link at a path leads. It is empty for a plain folder, and for a link that the operator has made.
func (d *Disk) pooledAt(path string) string {
	if target, _ := os.Readlink(path); d.Pools.IDOf(target) != "" {
		return target
	}
	return ""
}

// relink follows a scan. It gives a link to each volume that has none, as after a flashing, and takes it from each that is gone.
func (d *Disk) relink() (failure error) {
	present, changed := d.Pools.Volumes(), false
	linked := []string{d.pooledAt(filepath.Join(d.Dir, purging))}
	for _, f := range d.folders {
		target := d.pooledAt(f.path(d.Dir))
		if linked = append(linked, target); target == "" || !d.Pools.IsMounted(target) {
			continue
		}
		// A disk that fails gives other errors, and its volumes are not gone.
		if _, err := os.Lstat(target); errors.Is(err, os.ErrNotExist) {
			failure, changed = errors.Join(failure, os.Remove(f.path(d.Dir))), true
		}
	}
	for _, target := range present {
		if !slices.Contains(linked, target) {
			failure, changed = errors.Join(failure, d.link(target)), true
		}
	}
	if !changed {
		return nil
	}
	return errors.Join(failure, d.rescan())
}

// link takes the volume's own name, unless other data has that.
func (d *Disk) link(target string) error {
	name := filepath.Base(target)
	taken := func(name string) bool {
		return slices.ContainsFunc(d.folders, func(f folder) bool { return f.name == name })
	}
	for n := 1; taken(name); n++ {
		name = fmt.Sprintf("%s.aside-%d", filepath.Base(target), n)
	}
	d.folders = append(d.folders, folder{name, live})
	return symlink(target, folder{name, live}.path(d.Dir))
}

// symlink is durable, and replaces a placeholder.
func symlink(target, path string) error {
	fresh := filepath.Join(filepath.Dir(path), ".link")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(fresh), os.Symlink(target, fresh)); err != nil {
		return err
	}
	return state.Rename(fresh, path)
}

// adopt makes a volume the one that a folder's name means. Whatever had the name is set aside, and becomes an orphan.
func (d *Disk) adopt(name string, keep func(name string) (path string, _ error)) error {
	_, err := d.obey(func() error {
		for _, f := range d.folders {
			if path := f.path(d.Dir); f.name == name && d.pooledAt(path) != "" && d.Pools.IsMounted(d.pooledAt(path)) {
				if err := errors.Join(state.SetAside(d.pooledAt(path)), os.Remove(path)); err != nil {
					return err
				}
			} else if f.name == name {
				if err := state.SetAside(path); err != nil {
					return err
				}
			}
		}
		delete(d.limits, name)
		target, err := keep(strings.ReplaceAll(name, "/", "_"))
		if err != nil {
			return err
		}
		return symlink(target, folder{name, live}.path(d.Dir))
	})
	return err
}

// erase deletes data for good.
func (d *Disk) erase(ctx context.Context, path string) error {
	if target := d.pooledAt(path); target != "" {
		if err := d.Pools.Delete(ctx, target); err != nil {
			return err
		}
	}
	return os.RemoveAll(path)
}

// enforceLimits never lowers one that this run has set, since the leader's word may be older than its order to raise it.
func (d *Disk) enforceLimits(ctx context.Context) {
	for _, o := range d.owners() {
		if err := d.raiseLimit(ctx, o.Folder, o.Limit); err != nil {
			slog.Debug("cannot set the size of a volume", "folder", o.Folder, "error", err) // The disk's condition says why.
		}
	}
}

func (d *Disk) raiseLimit(ctx context.Context, name string, size int64) error {
	target := d.pooledAt(folder{name, live}.path(d.Dir))
	if target == "" || size <= d.limits[name] {
		return nil
	}
	if !d.Pools.IsMounted(target) {
		return errDiskMissing
	}
	err := d.Pools.Limit(ctx, target, size)
	if err == nil {
		d.limits[name] = size
	}
	return err
}

func (d *Disk) reportPools() {
	var lacking, pooled bool
	for _, f := range d.folders {
		if target := d.pooledAt(f.path(d.Dir)); target != "" {
			pooled, lacking = true, lacking || f.place != trash && !d.Pools.IsMounted(target)
		}
	}
	for _, o := range d.owners() {
		if o.Limit > 0 && !o.Doomed {
			pooled, lacking = true, lacking || !slices.ContainsFunc(d.folders, func(f folder) bool { return f.name == o.Folder })
		}
	}
	d.Lacking.Set(lacking)
	d.Pooled.Set(pooled || d.Pooled.Get())
}

var errDiskMissing = errors.New("the volume's disk is missing; `nodeinit doctor` says more")

// Path returns where a volume's data is, if pods may use it.
func (d *Disk) Path(name string) (string, error) {
	if !isFolderName(name) {
		return "", fmt.Errorf("%q is not the name of a volume", name)
	}
	path := folder{name, live}.path(d.Dir)
	target := d.pooledAt(path)
	switch info, err := os.Stat(path); {
	case target != "" && !d.Pools.IsMounted(target):
		return "", errDiskMissing
	case errors.Is(err, os.ErrNotExist):
		return "", errors.New("the volume's data does not exist on this node: it is lost, or is still being restored")
	case err != nil:
		return "", err
	case !info.IsDir() || !d.Checked.Get():
		return "", errors.New("the volume is held back, since its disk may be an old copy; `nodeinit doctor` says more")
	case target != "":
		return target, nil
	}
	return filepath.EvalSymlinks(path)
}

func isFolderName(name string) bool {
	return filepath.IsLocal(name) && !strings.HasPrefix(filepath.Clean(name), ".")
}

// Use returns the figures for the kubelet's metrics. A thin volume may have less left than its size says.
func (d *Disk) Use(ctx context.Context, name string) (used, available, size int64, _ error) {
	path, err := d.Path(name)
	if err != nil {
		return 0, 0, 0, err
	}
	room, err := d.Room(path)
	if err != nil {
		return 0, 0, 0, err
	}
	if d.Pools.IDOf(path) == "" {
		return int64(room.Bytes - room.FreeBytes), int64(room.FreeBytes), int64(room.Bytes), nil
	}
	used, size, err = d.Pools.Use(ctx, path, false)
	return used, max(0, min(size-used, int64(room.FreeBytes))), size, err
}
