package storage

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Routes returns those that the leader answers.
func (k *Keeper) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + wire.RouteSyncVolumes:   rpc.Command(k.Keys, k.sync),
		"POST " + wire.RouteRestoreVolume: rpc.FullOnly(k.Keys, rpc.Command(k.Keys, k.restore)),
	}
}

// Routes returns those that a node answers for its own disk.
func (d *Disk) Routes(keys *pki.Keyring) map[string]http.Handler {
	return map[string]http.Handler{
		"GET " + wire.RouteVolumes:        rpc.FullOnly(keys, rpc.Query(keys, d.list)),
		"POST " + wire.RouteAcceptVolumes: rpc.FullOnly(keys, rpc.Command(keys, d.accept)),
		"POST " + wire.RouteDiscardVolume: rpc.FullOnly(keys, rpc.Command(keys, d.discard)),
	}
}

// list measures one folder if the query names it, and else all.
func (d *Disk) list(ctx context.Context, _ rpc.Caller, query url.Values) ([]api.Volume, error) {
	d.confirmOrphans(ctx)
	volumes, paths := d.describe()
	for i, v := range volumes {
		switch {
		case query.Has("folder") && query.Get("folder") != v.Folder && query.Get("folder") != mirror.HandleOf(v.Folder):
		case v.Disk == "":
			volumes[i].Bytes = sizeOf(ctx, paths[i])
		case v.State != api.VolumeOffline:
			volumes[i].Bytes, volumes[i].Limit, _ = d.Pools.Use(ctx, d.pooledAt(paths[i]), true) // The rest is still worth showing.
		}
		if size, err := resource.ParseQuantity(v.Spec.Size); err == nil && mirror.Is(v.Folder) {
			volumes[i].Limit = size.Value()
		}
	}
	return volumes, ctx.Err()
}

// refresh has the loop ask the leader at once.
func (d *Disk) refresh() {
	_, _ = d.obey(func() error { // A node that is starting asks anyway.
		d.answeredAt = time.Time{}
		return nil
	})
}

// confirmOrphans asks the leader again if a folder seems to have no owner. One that has just been made has got its owner since the last answer.
func (d *Disk) confirmOrphans(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, syncPeriod)
	defer cancel()
	began := time.Now()
	doubtful := func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.answeredAt.Before(began) && slices.ContainsFunc(d.folders, func(f folder) bool {
			return d.isOrphan(f) && time.Since(cmp.Or(d.orphanedAt[f.name], began)) < orphanAfter
		})
	}
	if doubtful() {
		d.refresh()
	}
	for live := true; live && doubtful(); {
		live = watch.Wait(ctx, 20*time.Millisecond)
	}
}

func (d *Disk) describe() (volumes []api.Volume, paths []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.Self.Get().Name
	for _, f := range d.folders {
		claim := d.ledger.claimOf(f.name)
		target := d.pooledAt(f.path(d.Dir))
		v := api.Volume{Claim: claim.String(), Node: node, Folder: f.name, Spec: claim, Disk: d.Pools.IDOf(target)}
		if mirror.Is(f.name) && d.Pools.IsMounted(target) {
			v.Freshness = mirror.Freshness(target)
		}
		switch o, owned := ownerOf(f.name, d.owners()); {
		case target != "" && !d.Pools.IsMounted(target):
			v.State = api.VolumeOffline
		case f.place == trash:
			v.State, v.DeletedAt, v.KeptSeconds = api.VolumeDeleted, d.ledger.Trash[f.name].At, int64(d.ledger.Trash[f.name].Kept.Seconds())
		case f.place == held:
			v.State = api.VolumeHeld
		case d.answer == nil:
			v.State = api.VolumeUnknown
		case !owned:
			v.State = api.VolumeOrphaned
		case o.Bound:
			v.State = api.VolumeInUse
		default:
			v.State = api.VolumeReleased
		}
		volumes, paths = append(volumes, v), append(paths, f.path(d.Dir))
	}
	return volumes, paths
}

// sizeOf passes over what vanishes while it counts. Of a folder with millions of files it counts only a part.
func sizeOf(ctx context.Context, root string) (bytes int64) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return ctx.Err()
	})
	return bytes
}

// obey carries out an order of the operator's, and has the loop follow it up.
func (d *Disk) obey(order func() error) (struct{}, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.opened.Load() {
		return struct{}{}, errNodeStarting
	}
	defer d.orders.Update(func(n *int) { *n++ })
	defer d.settle()
	return struct{}{}, order()
}

// accept takes the data as it is, though it may be stale or damaged.
func (d *Disk) accept(context.Context, rpc.Caller, struct{}) (struct{}, error) {
	return d.obey(func() error {
		before := d.ledger
		d.trust()
		d.ledger.Repair = nil
		err := d.save()
		if err != nil {
			d.ledger = before
		}
		return err
	})
}

func (d *Disk) discard(_ context.Context, _ rpc.Caller, volume api.Volume) (struct{}, error) {
	return d.obey(func() error {
		i := slices.IndexFunc(d.folders, func(f folder) bool { return f.name == volume.Folder && d.isOrphan(f) })
		if i < 0 {
			return rpc.BadRequest("the folder %q is not known to be an orphan; see `nodeinit volume list`", volume.Folder)
		}
		return d.move(d.folders[i], trash)
	})
}
