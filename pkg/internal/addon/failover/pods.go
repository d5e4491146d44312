package failover

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// defaultToleration is the seconds that the API server gives a pod that names none.
const defaultToleration = 300

// obstacle says why a pod does not move early, if it does not. The template is that of the controller that would replace it at once.
func obstacle(pod corev1.Pod, template *corev1.PodTemplateSpec) string {
	notDefault := func(t corev1.Toleration) bool {
		return toleratesSilence(t) && (t.TolerationSeconds == nil || *t.TolerationSeconds != defaultToleration)
	}
	switch i := slices.IndexFunc(pod.Spec.Volumes, holdsData); {
	case template == nil:
		return "it is not a Deployment's"
	case slices.ContainsFunc(template.Spec.Tolerations, toleratesSilence) || slices.ContainsFunc(pod.Spec.Tolerations, notDefault):
		return "its toleration says how long it stays"
	case template.Spec.NodeName != "":
		return "it names its node"
	case len(pod.Spec.ResourceClaims) > 0:
		return "it has claimed a device"
	case i >= 0:
		return "it may still be using its volume " + pod.Spec.Volumes[i].Name
	}
	return ""
}

func toleratesSilence(t corev1.Toleration) bool {
	return t.ToleratesTaint(logr.Discard(), &corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}, false)
}

// holdsData is true of a volume that a second pod would lack, or write to as well, and of any kind that is not known to be safe.
func holdsData(v corev1.Volume) bool {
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

// homesFor returns the nodes that would admit a pod if they had no others. One that finds no room waits, and goes back to its machine if that returns.
func homesFor(pod corev1.Pod, nodes []corev1.Node, silent []string) []corev1.Node {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&pod)
	binding := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	return slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool {
		_, tainted := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, binding, false)
		matches, _ := affinity.Match(&node) // An affinity that is no valid one matches nothing.
		open := !node.Spec.Unschedulable && kube.ReadyCondition(node).Status == corev1.ConditionTrue && !slices.Contains(silent, node.Name)
		return !open || !matches || tainted || lacksResource(node, pod)
	})
}
