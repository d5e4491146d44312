package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// Pools hold the data of every volume that is not a plain folder. The folder of volumes has a link to each. Only the link is
// moved to the trash or held back, and while its disk is missing it leads nowhere, so no pod gets an empty folder.
type Pools interface {
	// Volumes returns the paths of all in the pools that are mounted.
	Volumes() []string
	Changed() <-chan struct{}
	IDOf(path string) string
	IsMounted(path string) bool
	// Limit never lowers one, since the leader's word may be older than its order to raise it.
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

// link takes the volume's own name. If other data has that the volume is renamed, or it could win the name after a flashing.
func (d *Disk) link(target string) error {
	name := filepath.Base(target)
	for n := 1; d.has(name); n++ {
		name = fmt.Sprintf("%s.aside-%d", filepath.Base(target), n)
	}
	renamed := filepath.Join(filepath.Dir(target), name)
	if renamed != target {
		if err := state.Rename(target, renamed); err != nil {
			return err
		}
	}
	d.folders = append(d.folders, folder{name, live})
	return symlink(renamed, folder{name, live}.path(d.Dir))
}

func (d *Disk) has(name string) bool {
	return slices.ContainsFunc(d.folders, func(f folder) bool { return f.name == name })
}

// symlink is durable, and replaces a placeholder.
func symlink(target, path string) error {
	fresh := filepath.Join(filepath.Dir(path), ".link")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(fresh), os.Symlink(target, fresh)); err != nil {
		return err
	}
	return state.Rename(fresh, path)
}

// adopt gives a new volume a name, unless data has that which has turned up meanwhile.
func (d *Disk) adopt(name string, keep func(name string) (path string, _ error)) error {
	_, err := d.obey(func() error {
		if d.settle(); d.has(name) {
			return errTaken
		}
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

// keepLimits is for volumes that were restored or have come on a disk. Others get theirs with the leader's order.
func (d *Disk) keepLimits(ctx context.Context) {
	for {
		limits, changed := d.limits.Watch()
		pause := time.Hour
		err := d.enforce(ctx, limits)
		if d.LimitHealth.Set(volumesFailing(err)); err != nil {
			pause = time.Minute
		}
		if !watch.Wait(ctx, pause, changed) {
			return
		}
	}
}

func (d *Disk) enforce(ctx context.Context, limits map[string]int64) (failure error) {
	for path, size := range limits {
		failure = cmp.Or(failure, d.Pools.Limit(ctx, path, size))
	}
	return failure
}

func (d *Disk) reportPools() {
	var lacking, pooled bool
	var names []string
	for _, f := range d.folders {
		if f.place != trash {
			names = append(names, f.name)
		}
		if target := d.pooledAt(f.path(d.Dir)); target != "" {
			pooled, lacking = true, lacking || f.place != trash && !d.Pools.IsMounted(target)
		}
	}
	limits := map[string]int64{}
	for _, o := range d.owners() {
		if o.Doomed {
			continue
		}
		// A restore also puts a plain folder's data into a pool.
		pooled, lacking, names = pooled || o.Limit > 0 || mirror.Is(o.Folder), lacking || !o.Unmade && !d.has(o.Folder), append(names, o.Folder)
		if target := d.pooledAt(folder{o.Folder, live}.path(d.Dir)); o.Limit > 0 && target != "" && d.Pools.IsMounted(target) {
			limits[target] = o.Limit
		}
	}
	d.limits.Set(limits)
	d.Copies.Set(slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return !mirror.Is(name) }))
	d.Lacking.Set(lacking)
	d.Pooled.Set(pooled || d.Pooled.Get())
}

var (
	errDiskMissing  = errors.New("the volume's disk is missing; `nodeinit doctor` says more")
	errAbsent       = errors.New("the volume's data does not exist on this node: it is lost, or is still being restored")
	errHeld         = errors.New("the volume is held back, since its disk may be an old copy; `nodeinit doctor` says more")
	errNodeStarting = errors.New("the node is starting; try again")
	errTaken        = errors.New("the node has that volume already, and keeps it")
)

// Path returns where a volume's data is, if pods may use it. It needs no leader, as an edge node may have none.
func (d *Disk) Path(name string) (string, error) {
	if !isFolderName(name) {
		return "", fmt.Errorf("%q is not the name of a volume", name)
	}
	if !d.opened.Load() {
		return "", errNodeStarting
	}
	path := folder{name, live}.path(d.Dir)
	target := d.pooledAt(path)
	switch info, err := os.Stat(path); {
	case target != "" && !d.Pools.IsMounted(target):
		return "", errDiskMissing
	case errors.Is(err, os.ErrNotExist):
		return "", errAbsent
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", errHeld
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
