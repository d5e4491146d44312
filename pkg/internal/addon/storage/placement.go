package storage

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

// orphanAfter gives the leader the time to make the PersistentVolume for a new folder.
const orphanAfter = 20 * time.Second

// ownerOf prefers a volume that wants the folder kept. One that names a part of the folder wants that.
func ownerOf(name string, owners []owner) (found owner, owned bool) {
	for _, o := range owners {
		if o.Folder == name && o.Doomed {
			found, owned = o, true
		} else if o.Folder == name || !o.Doomed && strings.HasPrefix(o.Folder, name+"/") {
			return o, true
		}
	}
	return found, owned
}

// choosePlace sends a folder to the trash only on the word that its claim was deleted. One that
// Kubernetes merely does not know, as after the restore of an older backup, stays for good.
func choosePlace(f folder, owners []owner, doubted bool) place {
	switch o, owned := ownerOf(f.name, owners); {
	case o.Doomed, !owned && f.place == trash:
		return trash
	case doubted:
		return held
	}
	return live
}

func (d *Disk) move(f folder, to place) error {
	err := move(d.Dir, f, to)
	if to == trash && d.mustErase(f, err) {
		slog.Info("deleting a volume for good, since the disk is full", "claim", d.ledger.label(f.name))
		return d.erase(context.Background(), f.path(d.Dir))
	}
	return err
}

// mustErase is true if a folder could not go to the trash, and its own disk is short of room.
// Of a pooled volume only the link moves, and that may be on another disk than the data.
func (d *Disk) mustErase(f folder, moveErr error) bool {
	if !errors.Is(moveErr, syscall.ENOSPC) {
		return false
	}
	target := d.pooledAt(f.path(d.Dir))
	if target == "" {
		return true
	}
	room, err := d.Room(target)
	return err == nil && room.short()
}

func (d *Disk) labels(match func(folder) bool) (names []string) {
	for _, f := range d.folders {
		if match(f) {
			names = append(names, d.ledger.label(f.name))
		}
	}
	return names
}

func (d *Disk) isOrphan(f folder) bool {
	_, owned := ownerOf(f.name, d.owners())
	return d.answer != nil && f.place != trash && !owned
}

func (d *Disk) report() {
	var marks []string
	for _, f := range d.folders {
		// The leader knows more of a mirrored volume's copy than that it is there.
		if f.place != trash && (!mirror.Is(f.name) || d.isOrphan(f)) {
			marks = append(marks, mark(f.name))
		}
	}
	d.SetVolumes(marks)
	d.reportPools()
	node := d.Self.Get().Name
	d.RepairHealth.Set(d.ledger.Repair.condition(node))
	d.StaleHealth.Set(staleCondition(node, d.ledger.Doubt, d.labels(func(f folder) bool { return f.place != trash })))
	if d.answer == nil {
		return
	}
	since := map[string]time.Time{}
	orphans := d.labels(func(f folder) bool {
		if !d.isOrphan(f) {
			return false
		}
		if since[f.name] = d.orphanedAt[f.name]; since[f.name].IsZero() {
			since[f.name] = time.Now()
		}
		return time.Since(since[f.name]) >= orphanAfter
	})
	d.orphanedAt = since
	d.OrphanHealth.Set(orphanCondition(orphans))
}

func staleCondition(node, doubt string, claims []string) health.Condition {
	if doubt == "" {
		return health.Condition{}
	}
	cause := doubt + "; no pod runs on its volumes"
	if len(claims) > 0 {
		cause += ": " + listed(slices.Sorted(slices.Values(claims)))
	}
	return health.Condition{
		Code: health.VolumesStale, Cause: cause,
		Remedy: "If there is a newer disk, boot that instead. To go on with the data on this one, run `nodeinit volume accept " + node + "`.",
	}
}

func orphanCondition(claims []string) health.Condition {
	if len(claims) == 0 {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.VolumeOrphaned, Cause: "this node has data that no volume owns: " + listed(claims),
		Remedy: "It is kept until you decide. See `nodeinit volume list`, then run `nodeinit volume restore` or `nodeinit volume discard`.",
	}
}
