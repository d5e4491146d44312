package failover

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// defaultToleration is the seconds that the API server gives a pod that names none.
const defaultToleration = 300

// obstacle says why a pod does not move early, if it does not. The template is that of the controller that would replace it at once.
func obstacle(pod corev1.Pod, template *corev1.PodTemplateSpec) string {
	notDefault := func(t corev1.Toleration) bool {
		return kube.ToleratesSilence(t) && (t.TolerationSeconds == nil || *t.TolerationSeconds != defaultToleration)
	}
	switch i := slices.IndexFunc(pod.Spec.Volumes, holdsData); {
	case template == nil:
		return "it is not a Deployment's"
	case slices.ContainsFunc(template.Spec.Tolerations, kube.ToleratesSilence) || slices.ContainsFunc(pod.Spec.Tolerations, notDefault):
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

// holdsData is true of a volume that a second pod would lack, or write to as well, and of any kind that is not known to be safe.
func holdsData(v corev1.Volume) bool {
	ofThePod := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.EmptyDir != nil || v.Image != nil
	return !ofThePod && (v.NFS == nil || !v.NFS.ReadOnly)
}
