package placement

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// operation is one step of a JSON patch.
type operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

func add[T any](path string, value T) operation {
	encoded, _ := json.Marshal(value) // These are Kubernetes' types and ours, none of which can fail.
	return operation{Op: "add", Path: path, Value: encoded}
}

// patch returns the steps that make the pod at root agree with a record. It touches
// nothing else, so fields that this release does not know are kept.
func patch(root string, pod corev1.PodTemplateSpec, r record) (steps []operation) {
	const requiredPath = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"
	wanted := r.selector()
	nodeAffinity := corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: wanted}
	switch affinity := pod.Spec.Affinity; {
	case equality.Semantic.DeepEqual(wanted, requiredBy(pod.Spec)):
	case wanted == nil:
		steps = append(steps, operation{Op: "remove", Path: root + requiredPath})
	case affinity == nil:
		steps = append(steps, add(root+"/spec/affinity", corev1.Affinity{NodeAffinity: &nodeAffinity}))
	case affinity.NodeAffinity == nil:
		steps = append(steps, add(root+"/spec/affinity/nodeAffinity", nodeAffinity))
	default:
		steps = append(steps, add(root+requiredPath, wanted))
	}

	text := string(add("", r).Value)
	annotationPath := root + "/metadata/annotations/" + strings.ReplaceAll(recordAnnotation, "/", "~1")
	switch held, annotated := pod.Annotations[recordAnnotation]; {
	case len(r.Images) == 0 && annotated:
		steps = append(steps, operation{Op: "remove", Path: annotationPath})
	case len(r.Images) == 0 || held == text:
	case len(pod.Annotations) == 0:
		steps = append(steps, add(root+"/metadata/annotations", map[string]string{recordAnnotation: text}))
	default:
		steps = append(steps, add(annotationPath, text))
	}
	return steps
}
