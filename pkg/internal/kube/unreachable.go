package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// ReadyCondition is zero for a Node that has none.
func ReadyCondition(node corev1.Node) corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

func (c *Client) nodeLeases() dynamic.ResourceInterface {
	return c.api.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(corev1.NamespaceNodeLease)
}

// NodeLease returns the version of a kubelet's Lease, which changes with each heartbeat, or nothing if it has none.
func (c *Client) NodeLease(ctx context.Context, node string) (string, error) {
	lease, err := c.nodeLeases().Get(ctx, node, metav1.GetOptions{})
	if err != nil {
		return "", ignoreNotFound(err)
	}
	return lease.GetResourceVersion(), nil
}

// NodeLeases returns that version for each node.
func (c *Client) NodeLeases(ctx context.Context) (map[string]string, error) {
	leases, err := c.nodeLeases().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	versions := map[string]string{}
	for _, lease := range leases.Items {
		versions[lease.GetName()] = lease.GetResourceVersion()
	}
	return versions, nil
}

// DeclareUnreachable does what the controller manager would, which may have run on that very node.
// A kubelet that returns undoes it for the Node and its pods, and the controller manager then for the endpoints.
func (c *Client) DeclareUnreachable(ctx context.Context, node, reason, message string) error {
	notReady := func(resource dynamic.ResourceInterface, name string, status corev1.ConditionStatus) error {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q,"reason":%q,"message":%s,"lastTransitionTime":%s}]}}`,
			status, reason, Encode(message), Encode(metav1.Now()))
		_, err := resource.Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
		return ignoreNotFound(err)
	}
	if err := notReady(c.nodes(), node, corev1.ConditionUnknown); err != nil {
		return err
	}
	pods, err := c.podsOn(ctx, node, "", "")
	for _, pod := range pods.Items {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			err = errors.Join(err, notReady(c.core("pods", pod.Namespace), pod.Name, corev1.ConditionFalse))
		}
	}
	return errors.Join(err, c.withdrawEndpoints(ctx, node))
}

// withdrawEndpoints leaves headless Services alone, which may ask to list pods that are not ready.
func (c *Client) withdrawEndpoints(ctx context.Context, node string) error {
	resource := c.api.Resource(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"))
	selector := discoveryv1.LabelManagedBy + "=endpointslice-controller.k8s.io,!" + corev1.IsHeadlessService
	all, err := convert[discoveryv1.EndpointSliceList](resource.List(ctx, metav1.ListOptions{LabelSelector: selector}))
	for _, slice := range all.Items {
		changed := false
		for i := range slice.Endpoints {
			if e := &slice.Endpoints[i]; e.NodeName != nil && *e.NodeName == node && (e.Conditions.Serving == nil || *e.Conditions.Serving) {
				e.Conditions.Ready, e.Conditions.Serving, changed = new(false), new(false), true
			}
		}
		if !changed {
			continue
		}
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"endpoints":%s}`, slice.ResourceVersion, Encode(slice.Endpoints))
		// A conflict shows that the controller is at work.
		if _, failure := resource.Namespace(slice.Namespace).Patch(ctx, slice.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}); !apierrors.IsConflict(failure) {
			err = errors.Join(err, ignoreNotFound(failure))
		}
	}
	return err
}

// WorkloadsOn returns the pods of a node that have not ended, are not ending, and do not belong to it as a DaemonSet's do.
func (c *Client) WorkloadsOn(ctx context.Context, node string) ([]corev1.Pod, error) {
	pods, err := c.podsOn(ctx, node, "", "")
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return staysOnNode(pod) || pod.DeletionTimestamp != nil }), err
}

// ReplicaTemplate returns the template of a ReplicaSet or a ReplicationController, and nil for any other owner or one that is ending.
func (c *Client) ReplicaTemplate(ctx context.Context, namespace string, owner *metav1.OwnerReference) (*corev1.PodTemplateSpec, error) {
	var resource schema.GroupVersionResource
	switch {
	case owner == nil:
		return nil, nil
	case owner.APIVersion == "apps/v1" && owner.Kind == "ReplicaSet":
		resource = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "replicasets"}
	case owner.APIVersion == "v1" && owner.Kind == "ReplicationController":
		resource = corev1.SchemeGroupVersion.WithResource("replicationcontrollers")
	default:
		return nil, nil
	}
	type replicas struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Template *corev1.PodTemplateSpec `json:"template"`
		} `json:"spec"`
	}
	found, err := convert[replicas](c.api.Resource(resource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{}))
	if err != nil || found.Metadata.UID != owner.UID || found.Metadata.DeletionTimestamp != nil {
		return nil, ignoreNotFound(err)
	}
	return found.Spec.Template, nil
}

// DeletePod leaves a pod its grace period, so it is listed until its kubelet has stopped it. No disruption budget can spare a pod that is gone.
func (c *Client) DeletePod(ctx context.Context, pod corev1.Pod) error {
	return ignoreNotFound(c.core("pods", pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
}
