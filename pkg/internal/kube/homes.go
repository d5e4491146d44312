package kube

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// ToleratesSilence reports whether a toleration keeps a pod on a node that does not answer.
func ToleratesSilence(t corev1.Toleration) bool {
	return t.ToleratesTaint(logr.Discard(), &corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}, false)
}

// DefaultToleration is the seconds that the API server gives a pod that names none.
const DefaultToleration = 300

// AsksToStay reports whether a pod says itself how long it stays on a node that does not answer.
func AsksToStay(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return ToleratesSilence(t) && (t.TolerationSeconds == nil || *t.TolerationSeconds != DefaultToleration)
	})
}

// HoldsData is true of a volume that a second pod would lack, or write to as well, and of any kind that is not known to be safe.
func HoldsData(v corev1.Volume) bool {
	ofThePod := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.Image != nil
	return !ofThePod && (v.NFS == nil || !v.NFS.ReadOnly)
}

// lacksResource is true of a node that has too little of something that a pod asks for, such as a device.
func lacksResource(node corev1.Node, pod corev1.Pod) bool {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for name, asked := range c.Resources.Requests {
			if asked.Cmp(node.Status.Allocatable[name]) > 0 {
				return true
			}
		}
	}
	return false
}

// HomesFor returns the nodes that would admit a pod if they had no others. One that finds no room waits, and goes back to its machine if that returns.
func HomesFor(pod corev1.Pod, nodes []corev1.Node, silent []string) []corev1.Node {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&pod)
	binding := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	return slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool {
		_, tainted := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, binding, false)
		matches, _ := affinity.Match(&node) // An affinity that is no valid one matches nothing.
		open := !node.Spec.Unschedulable && ReadyCondition(node).Status == corev1.ConditionTrue && !slices.Contains(silent, node.Name)
		return !open || !matches || tainted || lacksResource(node, pod)
	})
}
