package storage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/health"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/units"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const (
	// linger keeps the provisioner for the next claim of the same chart.
	linger = 30 * time.Second
	// lostAfter gives a node the time to report a new volume.
	lostAfter = 3 * censusPeriod
)

// Keeper is the leader's part.
type Keeper struct {
	Lead       *watch.Value[kube.Lead]
	Attendance func() (peer.Assignment, []peer.Sighting, error)
	Units      *units.Manager
	Health     *health.Reporter
	DataHealth *health.Reporter

	warner kube.Warner
	// missingSince is when each volume that seems lost was first missed.
	missingSince map[kube.Warning]time.Time
}

// Run works while the node leads.
func (k *Keeper) Run(ctx context.Context) error {
	return kube.WhileLeading(ctx, k.Lead, func(l kube.Lead) units.Spec { return l.Provisioner }, k.Health, k.keep)
}

func (k *Keeper) keep(ctx context.Context, lead kube.Lead, client *kube.Client) error {
	defer k.DataHealth.Clear()
	k.missingSince = nil
	var (
		claims    watch.Value[[]bool]
		volumes   watch.Value[[]volume]
		following sync.WaitGroup
	)
	defer following.Wait()
	core := corev1.SchemeGroupVersion
	for _, follow := range []func(context.Context) error{
		(&kube.Mirror[corev1.PersistentVolumeClaim, bool]{Client: client, Resource: core.WithResource("persistentvolumeclaims"), Keep: awaitsVolume, Into: &claims}).Run,
		(&kube.Mirror[corev1.PersistentVolume, volume]{Client: client, Resource: core.WithResource("persistentvolumes"), Keep: keepOfVolume, Into: &volumes}).Run,
	} {
		following.Go(func() { _ = follow(ctx) }) // It only ends with ctx.
	}
	var busyAt time.Time
	for {
		waiting, claimsChanged := claims.Watch()
		existing, volumesChanged := volumes.Watch()
		if hasWork(waiting, existing) {
			busyAt = time.Now()
		}
		k.Health.Set(kube.AddonCondition(kube.ProvisionerUnit, k.Units.Keep(ctx, lead.Provisioner, time.Since(busyAt) < linger)))
		k.reportLost(ctx, client, existing)
		if !watch.Wait(ctx, censusPeriod, claimsChanged, volumesChanged) {
			return nil
		}
	}
}

func (k *Keeper) reportLost(ctx context.Context, client *kube.Client, volumes []volume) {
	_, nodes, err := k.Attendance()
	if err != nil {
		return // The term has ended.
	}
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
		Remedy: "Its pods do not start. Put the folder back from a copy, or delete the claim and its pods to begin with an empty one.",
	}
}
