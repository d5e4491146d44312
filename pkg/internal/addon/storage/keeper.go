package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// lostAfter gives a node the time to report a new volume.
const lostAfter = 3 * syncPeriod

// Keeper is the leader's part.
type Keeper struct {
	Keys         *pki.Keyring
	NodeStatuses func() (wire.Assignment, []wire.PeerStatus, error)
	CurrentTerm  func() (*leader.Term, error)
	ClientFor    func(cluster.NodeID) *rpc.Client
	DataHealth   *health.Reporter
	Mirrors      *mirror.Leader

	term   atomic.Pointer[term]
	warner kube.Warner
	// missingSince is when each volume that seems lost was first missed.
	missingSince map[kube.Warning]time.Time
}

// term is what the leader knows for as long as it leads.
type term struct {
	client  *kube.Client
	claims  watch.Value[[]claim]
	volumes watch.Value[[]volume]
	records records
	// cleared has, by node, the doomed volumes that it has last reported.
	cleared sync.Map
	// restoring lets one restore at a time replace a claim.
	restoring sync.Mutex
}

var errStarting = errors.New("the leader has not read the volumes yet, or local-path is disabled")

func (k *Keeper) currentTerm() (*term, error) {
	if t := k.term.Load(); t != nil && t.claims.Get() != nil && t.volumes.Get() != nil {
		return t, nil
	}
	return nil, errStarting
}

func (k *Keeper) keep(ctx context.Context, client *kube.Client) error {
	defer k.DataHealth.Clear()
	k.missingSince = nil
	t := &term{client: client, records: records{store: client, keys: k.Keys}}
	k.term.Store(t)
	defer k.term.Store(nil)
	var following sync.WaitGroup
	defer following.Wait()
	core := corev1.SchemeGroupVersion
	for _, follow := range []func(context.Context) error{
		(&kube.Mirror[corev1.PersistentVolumeClaim, claim]{Client: client, Resource: core.WithResource("persistentvolumeclaims"), Keep: keepOfClaim, Into: &t.claims}).Run,
		(&kube.Mirror[corev1.PersistentVolume, volume]{Client: client, Resource: core.WithResource("persistentvolumes"), Keep: keepOfVolume, Into: &t.volumes}).Run,
	} {
		following.Go(func() { _ = follow(ctx) }) // It only ends with ctx.
	}
	following.Go(func() { k.provision(ctx, t) })
	for {
		volumes, volumesChanged := t.volumes.Watch()
		if _, nodes, err := k.NodeStatuses(); err == nil { // Otherwise the term has ended.
			k.reportLost(ctx, client, volumes, nodes)
			t.deleteDoomed(ctx, nodes)
		}
		if !watch.Wait(ctx, syncPeriod, volumesChanged) {
			return nil
		}
	}
}

// deleteDoomed deletes the PersistentVolumes that have lost their claims, once their data is out of the way on each node that is still in the cluster.
func (t *term) deleteDoomed(ctx context.Context, nodes []wire.PeerStatus) {
	for _, v := range t.volumes.Get() {
		awaited := func(n wire.PeerStatus) bool {
			said, _ := t.cleared.Load(n.Name)
			cleared, _ := said.([]string)
			return v.isOn(n.Name) && !slices.Contains(cleared, v.name)
		}
		if v.doomed && !slices.ContainsFunc(nodes, awaited) {
			if err := t.client.DeleteVolume(ctx, v.name, v.version); err != nil {
				slog.Debug("cannot delete a PersistentVolume", "name", v.name, "error", err)
			}
		}
	}
}

func (k *Keeper) reportLost(ctx context.Context, client *kube.Client, volumes []volume, nodes []wire.PeerStatus) {
	since := map[kube.Warning]time.Time{}
	warnings := slices.DeleteFunc(lost(volumes, nodes), func(w kube.Warning) bool {
		if since[w] = k.missingSince[w]; since[w].IsZero() {
			since[w] = time.Now()
		}
		return time.Since(since[w]) < lostAfter
	})
	k.missingSince = since
	k.DataHealth.Set(lossOf(warnings))
	if err := k.warner.Warn(ctx, client, warnings); err != nil {
		slog.Debug("cannot record an event", "error", err)
	}
}

func lossOf(warnings []kube.Warning) health.Condition {
	if len(warnings) == 0 {
		return health.Condition{}
	}
	cause := warnings[0].Message
	if len(warnings) > 1 {
		cause += fmt.Sprintf(" (and %d more)", len(warnings)-1)
	}
	return health.Condition{
		Code: health.VolumeLost, Cause: health.Printable(cause),
		Remedy: "Its pods do not start. Run `nodeinit volume restore`, which takes its data from another node or from a backup. Or delete the claim and its pods, to begin with an empty one.",
	}
}
