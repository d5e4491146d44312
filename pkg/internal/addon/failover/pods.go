package failover

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// obstacle says why a pod does not move early, if it does not. The template is that of the controller that would replace it at once.
func obstacle(pod corev1.Pod, template *corev1.PodTemplateSpec) string {
	switch i := slices.IndexFunc(pod.Spec.Volumes, kube.HoldsData); {
	case template == nil:
		return "it is not a Deployment's"
	case slices.ContainsFunc(template.Spec.Tolerations, kube.ToleratesSilence) || kube.AsksToStay(pod):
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
