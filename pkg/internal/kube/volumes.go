package kube

import (
	"context"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/storage/volume"
)

// createUnlessThere leaves an object of that name as it is.
func createUnlessThere[T any](ctx context.Context, c *Client, typed *T) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err == nil {
		object := &unstructured.Unstructured{Object: content}
		_, err = c.builtIn(object).Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// EnsureNamespace makes a namespace if there is none of that name.
func (c *Client) EnsureNamespace(ctx context.Context, name string) error {
	return createUnlessThere(ctx, c, &corev1.Namespace{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}, ObjectMeta: metav1.ObjectMeta{Name: name}})
}

// CreateVolume makes a PersistentVolume, unless there is one of that name.
func (c *Client) CreateVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	return createUnlessThere(ctx, c, pv)
}

// DeleteVolume deletes a PersistentVolume, if it is still at the version that was seen.
func (c *Client) DeleteVolume(ctx context.Context, name, version string) error {
	return ignoreNotFound(c.core("persistentvolumes", "").Delete(ctx, name, *metav1.NewRVDeletionPrecondition(version)))
}

// Claim returns a PersistentVolumeClaim, or nil if there is none.
func (c *Client) Claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	claim, err := convert[corev1.PersistentVolumeClaim](c.core("persistentvolumeclaims", namespace).Get(ctx, name, metav1.GetOptions{}))
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return &claim, nil
}

// CreateClaim makes a claim, unless there is one of that name.
func (c *Client) CreateClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	return createUnlessThere(ctx, c, claim)
}

// PodsByClaim returns the pods that name each claim, by its NAMESPACE/NAME.
func (c *Client) PodsByClaim(ctx context.Context) (map[string][]corev1.Pod, error) {
	return c.podsByClaim(ctx, "", "")
}

func (c *Client) podsByClaim(ctx context.Context, namespace, fields string) (map[string][]corev1.Pod, error) {
	pods, err := convert[corev1.PodList](c.core("pods", namespace).List(ctx, metav1.ListOptions{FieldSelector: fields}))
	byClaim := map[string][]corev1.Pod{}
	for _, pod := range pods.Items {
		for _, v := range pod.Spec.Volumes {
			if v.PersistentVolumeClaim != nil {
				name := pod.Namespace + "/" + v.PersistentVolumeClaim.ClaimName
				byClaim[name] = append(byClaim[name], pod)
			}
		}
	}
	return byClaim, err
}

// PodsWithClaim returns the pods that keep a claim from being deleted: those that name it and have a node.
func (c *Client) PodsWithClaim(ctx context.Context, namespace, claim string) ([]corev1.Pod, error) {
	pods, err := c.podsByClaim(ctx, namespace, "spec.nodeName!=")
	return pods[namespace+"/"+claim], err
}

// DeleteClaim deletes a claim, and then those of its pods that a controller makes again. In that order, the new ones cannot take it.
func (c *Client) DeleteClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	remove := func(resource string, object metav1.Object) error {
		if object.GetDeletionTimestamp() != nil {
			return nil
		}
		err := c.core(resource, claim.Namespace).Delete(ctx, object.GetName(), *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
		if apierrors.IsConflict(err) {
			return nil // It has a successor already.
		}
		return ignoreNotFound(err)
	}
	if err := remove("persistentvolumeclaims", claim); err != nil {
		return err
	}
	pods, err := c.PodsWithClaim(ctx, claim.Namespace, claim.Name)
	for _, pod := range pods {
		if err == nil && metav1.GetControllerOf(&pod) != nil {
			err = remove("pods", &pod)
		}
	}
	return err
}

const noteAnnotation = "nodeinit.internal/note"

// noteLease is a Lease, because writes to those cost a voter's disk the least.
func noteLease(name string) *unstructured.Unstructured {
	lease := &unstructured.Unstructured{}
	lease.SetGroupVersionKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"))
	lease.SetNamespace(metav1.NamespaceSystem)
	lease.SetName(name)
	return lease
}

// Note returns what SetNote has stored, or nothing.
func (c *Client) Note(ctx context.Context, name string) (string, error) {
	found, err := c.builtIn(noteLease(name)).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return "", ignoreNotFound(err)
	}
	return found.GetAnnotations()[noteAnnotation], nil
}

// SetNote stores a short text that changes often.
func (c *Client) SetNote(ctx context.Context, name, text string) error {
	lease := noteLease(name)
	lease.SetAnnotations(map[string]string{noteAnnotation: text})
	return c.Apply(ctx, lease)
}

// Volumes returns every PersistentVolume.
func (c *Client) Volumes(ctx context.Context) ([]corev1.PersistentVolume, error) {
	volumes, err := convert[corev1.PersistentVolumeList](c.core("persistentvolumes", "").List(ctx, metav1.ListOptions{}))
	return volumes.Items, err
}

// Claims returns every PersistentVolumeClaim.
func (c *Client) Claims(ctx context.Context) ([]corev1.PersistentVolumeClaim, error) {
	claims, err := convert[corev1.PersistentVolumeClaimList](c.core("persistentvolumeclaims", "").List(ctx, metav1.ListOptions{}))
	return claims.Items, err
}

// StorageClass returns one.
func (c *Client) StorageClass(ctx context.Context, name string) (storagev1.StorageClass, error) {
	return convert[storagev1.StorageClass](c.api.Resource(storagev1.SchemeGroupVersion.WithResource("storageclasses")).Get(ctx, name, metav1.GetOptions{}))
}

// ReadDrivers asks for what a kubelet reads as it registers a CSI driver, and drops the answers.
func (c *Client) ReadDrivers(ctx context.Context, node string) error {
	_, nodeErr := c.nodes().Get(ctx, node, metav1.GetOptions{})
	_, err := c.api.Resource(storagev1.SchemeGroupVersion.WithResource("csinodes")).Get(ctx, node, metav1.GetOptions{})
	return errors.Join(nodeErr, err)
}

// NoteSize says that a claim and its volume have grown.
func (c *Client) NoteSize(ctx context.Context, claim corev1.ObjectReference, volume string, size resource.Quantity) error {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	_, err := c.core("persistentvolumes", "").Patch(ctx, volume, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"capacity":{"storage":%q}}}`, size.String()), options)
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"capacity":{"storage":%q}}}`, claim.UID, size.String())
		_, err = c.core("persistentvolumeclaims", claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, options, "status")
	}
	return err
}

// Reschedule has the scheduler choose a node for a claim again.
func (c *Client) Reschedule(ctx context.Context, claim corev1.ObjectReference) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"annotations":{%q:null}}}`, claim.UID, scheduling.AnnSelectedNode)
	_, err := c.core("persistentvolumeclaims", claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// AbandonPod deletes a pod without waiting for its node, which may therefore still run it.
func (c *Client) AbandonPod(ctx context.Context, pod corev1.Pod) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	return ignoreNotFound(c.core("pods", pod.Namespace).Delete(ctx, pod.Name, options))
}
