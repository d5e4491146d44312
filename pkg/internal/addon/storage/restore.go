package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	scheduling "k8s.io/component-helpers/storage/volume"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// restoreTimeout is mostly for pods to stop.
	restoreTimeout = 5 * time.Minute
	restorePoll    = 500 * time.Millisecond
)

// restoreView is what decides whether a folder can become a claim's volume.
type restoreView struct {
	data    api.Volume
	volumes []volume
	// existing is the claim of that name if there is one, and pods are those that mount it.
	existing *corev1.PersistentVolumeClaim
	pods     []corev1.Pod
	// silent are the nodes that do not answer.
	silent []string
	// converts is true if the data is the claim's present volume, of which a mirrored one is to be made.
	converts bool
}

// planRestore refuses whatever could not be undone.
func planRestore(v restoreView) (plan api.RestorePlan, _ error) {
	name := v.data.Spec.String()
	user := slices.IndexFunc(v.volumes, func(other volume) bool { return other.uses(v.data.Node, v.data.Folder) && other.bound })
	switch {
	case !v.converts && user >= 0:
		return plan, rpc.BadRequest("that data is in use, by the claim %s", v.volumes[user].shape)
	case mirror.Is(v.data.Folder) && slices.ContainsFunc(v.volumes, func(other volume) bool {
		return other.folder == mirror.HandleOf(v.data.Folder) && !other.doomed && !other.uses(v.data.Node, v.data.Folder)
	}):
		return plan, rpc.BadRequest("that is a former copy of a mirrored volume that still exists; delete the claim %s and its PersistentVolume first", name)
	case v.converts && mirror.Is(v.data.Folder):
		return plan, rpc.BadRequest("the claim %s is mirrored already", name)
	case v.converts && (user < 0 || v.existing == nil || v.existing.Spec.VolumeName != v.volumes[user].name):
		return plan, rpc.BadRequest("that data is not the present volume of the claim %s", name)
	}
	if v.existing == nil || v.existing.Spec.VolumeName == "" {
		return plan, nil
	}
	plan.Replaces = v.existing.Spec.VolumeName
	if v.existing.Status.Phase == corev1.ClaimBound && !slices.ContainsFunc(v.volumes, func(other volume) bool { return other.name == plan.Replaces && other.provisioned }) {
		return plan, rpc.BadRequest("there is a claim %s whose volume nodeinit has not made, so its data could not be kept; delete it first", name)
	}
	for _, pod := range v.pods {
		if metav1.GetControllerOf(&pod) == nil && pod.DeletionTimestamp == nil {
			return plan, rpc.BadRequest("the pod %s uses the present claim %s, and nothing would start it again; delete it first", pod.Name, name)
		}
		if slices.Contains(v.silent, pod.Spec.NodeName) {
			return plan, rpc.BadRequest("the pod %s may still use the present claim %s on %s, which does not answer; if that is gone, run `nodeinit node remove %[3]s` first", pod.Name, name, pod.Spec.NodeName)
		}
		plan.Pods = append(plan.Pods, pod.Name)
	}
	return plan, nil
}

// leastSize is what a claim must ask for to go on with some data: a claim that was made again may have missed an
// enlargement, and a plain folder's data may be more than its claim ever said.
func leastSize(data api.Volume) int64 {
	const mib = 1 << 20
	switch {
	case mirror.Is(data.Folder):
		return data.Limit // Its file system has that size.
	case data.Disk == "" || max(data.Limit, data.Bytes) <= pool.LeastLimit:
		return 0
	case data.Bytes > data.Limit:
		return data.Bytes / 4 * 5 / mib * mib
	}
	return data.Limit
}

// restoredObjects returns a volume for the data, and a claim that names it. A claim that
// exists is the model, since whatever made it will expect to find the same.
func restoredObjects(data api.Volume, existing *corev1.PersistentVolumeClaim, volumeName string, wasMirrored bool) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	shape := data.Spec
	size, err := resource.ParseQuantity(shape.Size)
	if err != nil {
		size = resource.MustParse("1Gi") // Only the folder's name is known.
		if data.Limit > 0 {
			size = *resource.NewQuantity(data.Limit, resource.BinarySI)
		}
	}
	pvc := &corev1.PersistentVolumeClaim{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Namespace: shape.Namespace, Name: shape.Name, Labels: shape.Labels, Annotations: shape.Annotations},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(cmp.Or(shape.Class, cluster.LocalPath)), AccessModes: retype[corev1.PersistentVolumeAccessMode](shape.AccessModes),
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
	}
	if len(pvc.Spec.AccessModes) == 0 {
		pvc.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	if existing != nil {
		pvc.Labels, pvc.Annotations, pvc.Spec = existing.Labels, ownersAnnotations(existing.Annotations), existing.Spec
	}
	pvc.Spec.VolumeName = volumeName
	// The class must not promise two copies of a local volume, nor hide them.
	if existing != nil && mirror.Is(data.Folder) != wasMirrored {
		pvc.Spec.StorageClassName = new(map[bool]string{false: cluster.LocalPath, true: mirror.Class}[!wasMirrored])
	} else if existing == nil && shape.Class == "" && mirror.Is(data.Folder) {
		pvc.Spec.StorageClassName = new(mirror.Class)
	}
	if least := leastSize(data); pvc.Spec.Resources.Requests.Storage().Value() < least {
		pvc.Spec.Resources = corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(least, resource.BinarySI)}}
	}

	policy := corev1.PersistentVolumeReclaimDelete
	if shape.Retain {
		policy = corev1.PersistentVolumeReclaimRetain
	}
	// The claim has no UID, so the volume also goes to one that a StatefulSet makes first.
	return newVolume(volumeName, data.Node, data.Folder, data.Disk == "", *pvc, policy), pvc
}

// restore makes a volume for a folder, at which its node takes that out of the trash, and then gives
// the claim that volume. If it is cut short the data is safe, and the order can be given again.
func (k *Keeper) restore(ctx context.Context, _ rpc.Caller, order api.RestoreOrder) (plan api.RestorePlan, _ error) {
	t, err := k.currentTerm()
	if err != nil {
		return plan, err
	}
	data := order.Volume
	if data.Spec.Namespace == "" || data.Spec.Name == "" || !isFolderName(data.Folder) {
		return plan, rpc.BadRequest("the folder %q is not that of a claim", data.Folder)
	}
	t.restoring.Lock()
	defer t.restoring.Unlock()
	view := restoreView{data: data, volumes: t.volumes.Get(), converts: order.Mirror}
	_, nodes, err := k.NodeStatuses()
	if err != nil {
		return plan, err
	}
	for _, node := range nodes {
		if !node.Live() {
			view.silent = append(view.silent, node.Name)
		}
	}
	if view.existing, err = t.client.Claim(ctx, data.Spec.Namespace, data.Spec.Name); err != nil {
		return plan, err
	}
	if view.pods, err = t.client.PodsWithClaim(ctx, data.Spec.Namespace, data.Spec.Name); err != nil {
		return plan, err
	}
	if plan, err = planRestore(view); err != nil {
		return plan, err
	}
	if !order.DryRun && plan.Replaces != order.Replaces {
		return plan, rpc.BadRequest("the claim %s has changed meanwhile; run the command again", data.Spec)
	}

	// Between deleting a claim and making it again, the operator's hanging up must not stop it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), restoreTimeout)
	defer cancel()
	pv, pvc, err := k.giveVolume(ctx, t.client, view, order.DryRun)
	if err != nil || order.DryRun {
		return plan, err
	}
	for _, old := range view.volumes {
		if old.provisioned && old.uses(data.Node, data.Folder) && !order.Mirror {
			if err := t.client.DeleteVolume(ctx, old.name, old.version); err != nil {
				return plan, err
			}
		}
	}
	err = await(ctx, data.Node+" to have the data in place", func() (bool, error) {
		if mirror.Is(data.Folder) {
			return k.Mirrors.State(data.Node, data.Folder).Data == arbiter.Present, nil
		}
		_, nodes, err := k.NodeStatuses()
		return slices.ContainsFunc(nodes, func(n wire.PeerStatus) bool {
			return n.Name == data.Node && slices.Contains(n.Volumes, mark(data.Folder))
		}), err
	})
	if err != nil {
		return plan, err
	}
	return plan, await(ctx, "the claim "+data.Spec.String()+" to take the volume", func() (bool, error) {
		current, err := t.client.Claim(ctx, pvc.Namespace, pvc.Name)
		switch {
		case err != nil:
			return false, err
		case current == nil:
			return false, t.client.CreateClaim(ctx, pvc)
		case plan.Replaces != "" && current.UID == view.existing.UID:
			return false, t.client.DeleteClaim(ctx, current)
		case current.DeletionTimestamp == nil && current.Spec.VolumeName != "" && current.Spec.VolumeName != pv.Name:
			return false, rpc.BadRequest("the claim %s was given another volume meanwhile; run the command again", data.Spec)
		}
		bound := current.Spec.VolumeName == pv.Name && current.Status.Phase == corev1.ClaimBound
		if bound && scheduling.GetPersistentVolumeClaimClass(current) != pv.Spec.StorageClassName {
			return true, k.setClass(ctx, pv)
		}
		return bound, nil
	})
}

// setClass is for a claim that a StatefulSet has made first, from its template. Its class would not say how many copies it has.
func (k *Keeper) setClass(ctx context.Context, pv *corev1.PersistentVolume) error {
	t, err := k.CurrentTerm()
	if err != nil {
		return err
	}
	return retry.OnError(retry.DefaultBackoff, func(error) bool { return true }, func() error { // The binder may still be writing to it.
		return t.EditClaims(ctx, pv.Spec.ClaimRef.Namespace, func(pvc *corev1.PersistentVolumeClaim) bool {
			pvc.Spec.StorageClassName = &pv.Spec.StorageClassName
			return pvc.Spec.VolumeName == pv.Name
		})
	})
}

// giveVolume makes the PersistentVolume for a restore, and returns it with the claim that is to have it.
func (k *Keeper) giveVolume(ctx context.Context, client *kube.Client, v restoreView, dryRun bool) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim, error) {
	data, name := v.data, "pvc-"+strings.ToLower(rand.Text())
	plan := mirror.Plan{Node: data.Node, Exists: !v.converts}
	if v.converts {
		// A plain folder may hold more than its claim says, and ext4 takes more than btrfs for small files.
		plan.Source, plan.Used = data.Folder, data.Bytes
		data.Folder = MirrorFolderFor(name, data.Spec.Namespace, data.Spec.Name)
		if data.Bytes > v.existing.Spec.Resources.Requests.Storage().Value() {
			data.Limit = (data.Bytes/4*5>>20 + 1) << 20
		}
	}
	wasMirrored := v.existing != nil && (v.existing.Annotations[scheduling.AnnStorageProvisioner] == mirror.Provisioner || scheduling.GetPersistentVolumeClaimClass(v.existing) == mirror.Class)
	pv, pvc := restoredObjects(data, v.existing, name, wasMirrored)
	store := func() error {
		if dryRun {
			return nil
		}
		if err := client.EnsureNamespace(ctx, pvc.Namespace); err != nil {
			return err
		}
		return client.CreateVolume(ctx, pv)
	}
	if !mirror.Is(data.Folder) {
		return pv, pvc, store()
	}
	plan.Claim, plan.Folder, plan.Size = referenceTo(*pvc), data.Folder, pvc.Spec.Resources.Requests.Storage().Value()
	return pv, pvc, k.Mirrors.Create(ctx, plan, func(r arbiter.Record) error {
		asMirrored(pv, r)
		return store()
	})
}

// await outlasts the API server's errors, since the claim may be deleted and not yet made again.
func await(ctx context.Context, what string, check func() (bool, error)) error {
	var last string
	for {
		switch done, err := check(); {
		case ctx.Err() != nil:
		case err == nil && done, isFinal(err):
			return err
		case err != nil:
			last = fmt.Sprintf(" (%v)", err)
		default:
			last = ""
		}
		if !watch.Wait(ctx, restorePoll) {
			return fmt.Errorf("gave up waiting for %s%s; the data is kept, and it is safe to run again", what, last)
		}
	}
}

// isFinal is true of what waiting does not mend. Replacing the claim needs no lead, so the loss of that never cuts it short.
func isFinal(err error) bool {
	refusal, refused := errors.AsType[*rpc.Refusal](err)
	return refused && refusal.Status == http.StatusBadRequest || errors.Is(err, rpc.ErrNotLeader)
}
