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
