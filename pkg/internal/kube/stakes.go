package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// StakesOn lists the claims whose data is on a node's disk, and the pods that a drain would end.
func (c *Client) StakesOn(ctx context.Context, node string) (wire.Stakes, error) {
	return c.stakes(ctx, "spec.nodeName="+node, func(pv corev1.PersistentVolume) bool { return isLocalTo(pv, node) }, time.Time{})
}

// StakesSince lists the claims and pods that a backup from that time does not know.
func (c *Client) StakesSince(ctx context.Context, since time.Time) (wire.Stakes, error) {
	return c.stakes(ctx, "", func(corev1.PersistentVolume) bool { return true }, since)
}

func (c *Client) stakes(ctx context.Context, podFields string, counts func(corev1.PersistentVolume) bool, since time.Time) (wire.Stakes, error) {
	volumes, err := convert[corev1.PersistentVolumeList](c.core("persistentvolumes", "").List(ctx, metav1.ListOptions{}))
	if err != nil {
		return wire.Stakes{}, err
	}
	pods, err := convert[corev1.PodList](c.core("pods", "").List(ctx, metav1.ListOptions{FieldSelector: podFields}))
	return stakesOf(slices.DeleteFunc(volumes.Items, func(pv corev1.PersistentVolume) bool { return !counts(pv) }), pods.Items, since), err
}

func stakesOf(volumes []corev1.PersistentVolume, pods []corev1.Pod, since time.Time) (stakes wire.Stakes) {
	since = since.Truncate(time.Second) // Kubernetes keeps whole seconds.
	for _, pv := range volumes {
		// A released volume that is to be retained still holds data that somebody wants.
		unwanted := pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		if claim := pv.Spec.ClaimRef; claim != nil && !unwanted && !pv.CreationTimestamp.Time.Before(since) {
			stakes.Claims = append(stakes.Claims, claim.Namespace+"/"+claim.Name)
		}
	}
	for _, pod := range pods {
		switch name := pod.Namespace + "/" + pod.Name; {
		case staysOnNode(pod) || pod.CreationTimestamp.Time.Before(since):
		case metav1.GetControllerOf(&pod) == nil:
			stakes.BarePods = append(stakes.BarePods, name)
			if pod.Spec.RestartPolicy == corev1.RestartPolicyNever && pod.Status.Phase == corev1.PodRunning {
				stakes.RunOnce = append(stakes.RunOnce, name)
			}
		default:
			stakes.Pods = append(stakes.Pods, name)
		}
	}
	slices.Sort(stakes.Claims)
	return stakes
}

// isLocalTo reports whether a volume, of whatever provisioner, is tied to one node by its name.
func isLocalTo(pv corev1.PersistentVolume, node string) bool {
	if pv.Labels[MirroredLabel] != "" {
		return pv.Annotations[OnlyCopyAnnotation] == node
	}
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return false
	}
	for _, term := range pv.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, need := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if need.Operator == corev1.NodeSelectorOpIn && slices.Equal(need.Values, []string{node}) {
				return true
			}
		}
	}
	return false
}
