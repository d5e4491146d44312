package storage

import (
	"maps"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
)

func usageOf(name string, space pool.Space) addon.Usage {
	return addon.Usage{Name: name, Used: space.Size - space.Free, Size: space.Size}
}

// DataPartition implements addon.Volumes.
func (d data) DataPartition() (addon.Usage, error) {
	space, err := d.Partition()
	return usageOf(pool.DataPartition, space), err
}

// SecondDisks implements addon.Volumes.
func (d data) SecondDisks() (all []addon.Usage) {
	disks := d.Disks()
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		all = append(all, usageOf(name, disks[name]))
	}
	return all
}

// Claims implements addon.Volumes. A mirrored volume counts on the node that has it mounted.
func (d data) Claims() (all []addon.Usage) {
	for name, claim := range d.disk.boundClaims() {
		u := addon.Usage{Name: claim}
		if !mirror.Is(name) {
			u.Used, u.Size = d.LastUse(d.disk.pooledAt(folder{name, live}.path(d.disk.Dir)))
		} else if used, available, _, err := d.mirrors.Use(name); err == nil {
			u.Used, u.Size = used, used+available
		}
		if u.Size > 0 {
			all = append(all, u)
		}
	}
	return all
}

// boundClaims returns them by their folders. Without word from the leader, any may be bound.
func (d *Disk) boundClaims() map[string]string {
	d.mu.Lock()
	defer d.mu.Unlock()
	claims := map[string]string{}
	for _, f := range d.folders {
		claim := d.ledger.claimOf(f.name).String()
		if o, _ := ownerOf(f.name, d.owners()); f.place == live && claim != "" && (o.Bound || d.answer == nil) {
			claims[f.name] = claim
		}
	}
	return claims
}
