package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/storage/volume"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// makeTimeout covers the making of a pool on a slow card.
const makeTimeout = 5 * time.Minute

// makeOrder has a node give a volume a size. It is safe to repeat.
type makeOrder struct {
	Folder string `json:"folder"`
	Size   int64  `json:"size"`
	// New allows an empty volume to be made.
	New bool `json:"new,omitempty"`
}

// task is what one claim needs of one node.
type task struct {
	node, volume string
	order        makeOrder
}

// planTask returns the zero task for a claim that is not ours to serve, or is served already.
func planTask(pvc corev1.PersistentVolumeClaim, volumes []volume) (task, error) {
	size, name := pvc.Spec.Resources.Requests.Storage().Value(), cmp.Or(pvc.Spec.VolumeName, "pvc-"+string(pvc.UID))
	i := slices.IndexFunc(volumes, func(v volume) bool { return v.name == name })
	shared := func(mode corev1.PersistentVolumeAccessMode) bool {
		return mode != corev1.ReadWriteOnce && mode != corev1.ReadWriteOncePod
	}
	switch node := pvc.Annotations[scheduling.AnnSelectedNode]; {
	case pvc.Spec.VolumeName != "" && i >= 0 && volumes[i].provisioned:
		return task{volumes[i].node, name, makeOrder{Folder: volumes[i].folder, Size: size}}, nil
	case pvc.Spec.VolumeName != "" || i >= 0:
		return task{}, nil
	case slices.ContainsFunc(pvc.Spec.AccessModes, shared):
		return task{}, errors.New("the volume is written on one node: ask for ReadWriteOnce, which the pods of that node can share")
	case pvc.Spec.VolumeMode != nil && *pvc.Spec.VolumeMode == corev1.PersistentVolumeBlock:
		return task{}, errors.New("the volume is a file system: remove volumeMode")
	case pvc.Spec.DataSource != nil || pvc.Spec.DataSourceRef != nil:
		return task{}, errors.New("the volume starts empty: remove dataSource, or use `nodeinit volume restore`")
	case pvc.Spec.Selector != nil:
		return task{}, errors.New("no volume fits the claim's selector: remove that to get a new one")
	case node == "":
		return task{}, errors.New("the volume is made on its first pod's node: give the storage class `volumeBindingMode: WaitForFirstConsumer`")
	case pvc.Annotations[scheduling.AnnStorageProvisioner] == mirror.Provisioner:
		return task{node, name, makeOrder{Folder: MirrorFolderFor(name, pvc.Namespace, pvc.Name), Size: size, New: true}}, nil
	default:
		return task{node, name, makeOrder{Folder: FolderFor(name, pvc.Namespace, pvc.Name), Size: size, New: true}}, nil
	}
}

// provision serves each claim on its own, so that a node which hangs holds up no other.
func (k *Keeper) provision(ctx context.Context, t *term) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for running := (map[types.UID]context.CancelFunc{}); ; {
		claims, changed := t.claims.Watch()
		ended := maps.Clone(running)
		for _, c := range claims {
			if c.pending == nil {
				continue
			}
			if delete(ended, c.uid); running[c.uid] == nil {
				claimCtx, cancel := context.WithCancel(ctx)
				running[c.uid] = cancel
				serving.Go(func() { k.keepServing(ctx, claimCtx, t, c.uid) })
			}
		}
		for uid, cancel := range ended {
			cancel()
			delete(running, uid)
		}
		if !watch.Wait(ctx, time.Hour, changed) {
			return
		}
	}
}

// keepServing finishes a try even if the claim is deleted meanwhile, or its volume would stay on the node as an orphan.
func (k *Keeper) keepServing(ctx, whilePending context.Context, t *term, uid types.UID) {
	var warner kube.Warner
	for retries := watch.Backoff(time.Second, 30*time.Second); ; {
		claims, volumes := t.claims.Get(), t.volumes.Get()
		if i := slices.IndexFunc(claims, func(c claim) bool { return c.uid == uid && c.pending != nil }); i >= 0 && volumes != nil {
			pvc := *claims[i].pending
			if err := k.serve(ctx, t.client, pvc, volumes); err != nil && ctx.Err() == nil && !errors.Is(err, mirror.ErrGrowing) {
				warning := kube.Warning{About: referenceTo(pvc), Reason: "ProvisioningFailed", Message: health.Printable(err.Error())}
				if pvc.Spec.VolumeName != "" {
					warning.Reason = "VolumeResizeFailed"
				}
				if err := warner.Warn(ctx, t.client, []kube.Warning{warning}); err != nil {
					slog.Debug("cannot record an event", "error", err)
				}
			}
		}
		if !watch.Wait(whilePending, retries.Step()) {
			return
		}
	}
}

func referenceTo(pvc corev1.PersistentVolumeClaim) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: pvc.Namespace, Name: pvc.Name, UID: pvc.UID}
}

// checkRollout refuses a new volume that the end of a rollback would put out of reach.
func checkRollout(s rollout.State) error {
	if s.Active && s.Release.IsFirst() {
		return fmt.Errorf("the cluster is on its way back to %s, which could not mount a volume that is made now; the claim waits until that is over", s.Release.Version)
	}
	return nil
}

func (k *Keeper) serve(ctx context.Context, client *kube.Client, pvc corev1.PersistentVolumeClaim, volumes []volume) error {
	next, err := planTask(pvc, volumes)
	if err != nil || next.volume == "" {
		return err
	}
	mirrored := mirror.Is(next.order.Folder)
	if !next.order.New {
		if mirrored {
			err = k.Mirrors.Grow(ctx, next.volume, next.order.Size)
		} else {
			err = k.order(ctx, next)
		}
		if err != nil {
			return err
		}
		return client.NoteSize(ctx, referenceTo(pvc), next.volume, *pvc.Spec.Resources.Requests.Storage())
	}
	leading, err := k.CurrentTerm()
	if err == nil {
		err = checkRollout(leading.Registry().Cluster.Rollout)
	}
	if err != nil {
		return err
	}
	class, err := client.StorageClass(ctx, scheduling.GetPersistentVolumeClaimClass(&pvc))
	if err != nil {
		return err
	}
	pv := newVolume(next.volume, next.node, next.order.Folder, false, pvc, *cmp.Or(class.ReclaimPolicy, new(corev1.PersistentVolumeReclaimDelete)))
	if mirrored {
		plan := mirror.Plan{Claim: referenceTo(pvc), Size: next.order.Size, Node: next.node, Folder: next.order.Folder}
		err := k.Mirrors.Create(ctx, plan, func(r arbiter.Record) error { return client.CreateVolume(ctx, asMirrored(pv, r)) })
		if errors.Is(err, mirror.ErrOtherNode) {
			return errors.Join(err, client.Reschedule(ctx, referenceTo(pvc)))
		}
		return err
	}
	if err := k.order(ctx, next); err != nil {
		return err
	}
	return client.CreateVolume(ctx, pv)
}

func (k *Keeper) order(ctx context.Context, next task) error {
	_, nodes, err := k.NodeStatuses()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.Name == next.node && n.Live() })
	if i < 0 {
		return fmt.Errorf("%s does not answer, or does not run nodeinit", next.node)
	}
	ctx, cancel := context.WithTimeout(ctx, makeTimeout)
	defer cancel()
	_, err = rpc.Post[struct{}](ctx, k.ClientFor(nodes[i].ID), nodes[i].Address.String(), wire.RouteMakeVolume, next.order)
	if rpc.IsUnknownRoute(err) {
		return fmt.Errorf("%s makes volumes once it has been upgraded", next.node)
	} else if err != nil {
		return fmt.Errorf("%s: %w", next.node, err)
	}
	return nil
}
