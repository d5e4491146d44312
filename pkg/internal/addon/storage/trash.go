package storage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

const (
	keepFor     = 7 * 24 * time.Hour
	trashPeriod = time.Second
	// purging is where a folder goes to be deleted, so that half of one is never restored.
	purging = ".purging"
)

// Room is what pods can still use of a file system, and its size.
type Room struct{ FreeBytes, Bytes, FreeInodes, Inodes uint64 }

// short is true after the kubelet has dropped unused images, at 15%, and some seconds of fast writing before the node counts as full.
func (r Room) short() bool {
	return r.FreeBytes < min(max(256<<20, r.Bytes/20), 4<<30) || r.FreeInodes < r.Inodes/50
}

// chooseToPurge returns the oldest folder that is to leave the trash now, if one is. Each may be on another disk.
func chooseToPurge(all map[string]deletion, roomFor func(name string) (Room, error)) (name string, due bool) {
	names := slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(all))), func(a, b string) int { return cmp.Compare(all[b].Kept, all[a].Kept) })
	for _, name := range names {
		if room, err := roomFor(name); err == nil && (room.short() || all[name].Kept >= keepFor) {
			return name, true
		}
	}
	return "", false
}

// emptyTrash needs neither the leader nor any room.
func (d *Disk) emptyTrash(ctx context.Context) {
	for last := time.Now(); watch.Wait(ctx, trashPeriod); {
		elapsed := time.Since(last)
		last = last.Add(elapsed)
		d.purge(ctx, elapsed)
	}
}

func (d *Disk) purge(ctx context.Context, elapsed time.Duration) {
	for ; ; elapsed = 0 {
		doomed := filepath.Join(d.Dir, purging)
		if target := d.pooledAt(doomed); target == "" || d.Pools.IsMounted(target) {
			if err := d.erase(ctx, doomed); err != nil {
				slog.Debug("cannot delete a volume", "error", err) // The next one is then deleted in its place.
			}
		}
		if !d.takeFromTrash(ctx, elapsed) {
			return
		}
	}
}

func (d *Disk) takeFromTrash(ctx context.Context, elapsed time.Duration) (taken bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.ledger.Trash) == 0 {
		return false
	}
	for name, entry := range d.ledger.Trash {
		d.ledger.Trash[name] = deletion{entry.At, entry.Kept + elapsed}
	}
	if d.unsaved += elapsed; d.unsaved > time.Hour {
		d.dirty = true
	}
	name, due := chooseToPurge(d.ledger.Trash, func(name string) (Room, error) {
		return d.Room(cmp.Or(d.pooledAt(folder{name, trash}.path(d.Dir)), d.Dir))
	})
	if !due {
		return false
	}
	slog.Info("deleting a volume for good", "claim", d.ledger.label(name), "kept", d.ledger.Trash[name].Kept.Round(time.Second))
	delete(d.ledger.Trash, name)
	d.dirty = true
	path := folder{name, trash}.path(d.Dir)
	if err := os.Rename(path, filepath.Join(d.Dir, purging)); err != nil {
		if failure := d.erase(ctx, path); failure != nil {
			slog.Warn("cannot delete a volume", "error", errors.Join(err, failure))
		}
	}
	return true
}
