// Package placement keeps pods off the nodes that cannot run their images. At
// admission it adds node affinity for the platforms that all of a pod's images share.
package placement

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/platform"
)

const (
	// OptOutLabel with the value OptOut leaves a pod, a DaemonSet or a whole namespace as it is.
	OptOutLabel = "nodeinit.internal/platform-affinity"
	// OptOut is not "off", which YAML would make a boolean.
	OptOut = "disabled"

	recordAnnotation = "nodeinit.internal/placement"
	recordFormat     = 1
)

// record says what was added to a pod and why. With it the addition can be
// taken back, when a DaemonSet changes its image or a pod is copied.
type record struct {
	Format int `json:"format"`
	// Images are the platforms of each image, by its name in the pod.
	Images map[string]platform.Set `json:"images"`
	// Own is the affinity that the pod required by itself.
	Own *corev1.NodeSelector `json:"own,omitempty"`
}

// recordIn returns the zero record if there is none that this release can read.
func recordIn(annotations map[string]string) (r record) {
	if json.Unmarshal([]byte(annotations[recordAnnotation]), &r) != nil || r.Format != recordFormat {
		return record{}
	}
	return r
}

// shared returns the platforms that can run every image.
func (r record) shared() (shared platform.Set) {
	for i, name := range slices.Sorted(maps.Keys(r.Images)) {
		if i == 0 {
			shared = r.Images[name]
		}
		shared = shared.Intersect(r.Images[name])
	}
	return shared
}

// describe words each image's platforms.
func (r record) describe() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r.Images)) {
		parts = append(parts, fmt.Sprintf("%s is for %s", name, r.Images[name]))
	}
	return strings.Join(parts, "; ")
}

// selector requires both the pod's own affinity and a shared platform. Terms are
// alternatives, so each of the pod's is joined with each operating system's.
func (r record) selector() *corev1.NodeSelector {
	if len(r.Images) == 0 {
		return r.Own
	}
	ours := requirementsFor(r.shared())
	selector := new(corev1.NodeSelector)
	if r.Own == nil {
		for _, requirements := range ours {
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: requirements})
		}
		return selector
	}
	for _, term := range r.Own.NodeSelectorTerms {
		if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
			// An empty term matches no node, and with ours in it would match many.
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, term)
			continue
		}
		for _, requirements := range ours {
			joined := corev1.NodeSelectorTerm{MatchExpressions: slices.Concat(term.MatchExpressions, requirements), MatchFields: term.MatchFields}
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, joined)
		}
	}
	return selector
}

// requirementsFor returns one list for each operating system, and for no platform one that no node meets.
func requirementsFor(set platform.Set) (lists [][]corev1.NodeSelectorRequirement) {
	in := func(label string, values ...string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}
	}
	architectures := map[string][]string{}
	for _, p := range set {
		os, arch := p.Split()
		architectures[os] = append(architectures[os], arch)
	}
	for _, os := range slices.Sorted(maps.Keys(architectures)) {
		lists = append(lists, []corev1.NodeSelectorRequirement{in(corev1.LabelOSStable, os), in(corev1.LabelArchStable, architectures[os]...)})
	}
	if len(lists) == 0 {
		return [][]corev1.NodeSelectorRequirement{{in(corev1.LabelArchStable, "none")}}
	}
	return lists
}

func requiredBy(spec corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// ownSelector returns what a pod requires without what was added to it. Whatever its owner has edited since is its own.
func ownSelector(pod corev1.PodTemplateSpec) *corev1.NodeSelector {
	current := requiredBy(pod.Spec)
	if earlier := recordIn(pod.Annotations); equality.Semantic.DeepEqual(current, earlier.selector()) {
		return earlier.Own
	}
	return current
}

func imagesOf(spec corev1.PodSpec) []string {
	var names []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		names = append(names, container.Image)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// plan returns the record that a pod should have, with no images if nothing is to be added. found
// holds the images that were looked up; one that was not keeps the platforms of an earlier record.
func plan(pod corev1.PodTemplateSpec, found map[string]platform.Set, earlier ...record) record {
	next := record{Format: recordFormat, Own: ownSelector(pod), Images: map[string]platform.Set{}}
	for _, image := range imagesOf(pod.Spec) {
		set, known := found[image]
		for _, r := range earlier {
			if !known {
				set, known = r.Images[image]
			}
		}
		if !known {
			return record{Own: next.Own}
		}
		// WebAssembly and plain artifacts are for no kind of node in particular.
		if kinds := slices.DeleteFunc(slices.Clone(set), isNoNodeKind); len(kinds) > 0 || len(set) == 0 {
			next.Images[image] = kinds
		}
	}
	return next
}

// isNoNodeKind is also true of what would not be a label's value, and so get the pod refused.
func isNoNodeKind(p platform.Platform) bool {
	os, arch := p.Split()
	return os != string(corev1.Linux) && os != string(corev1.Windows) || arch == "" || len(validation.IsValidLabelValue(arch)) > 0
}
