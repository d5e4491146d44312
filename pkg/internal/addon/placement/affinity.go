// Package placement keeps pods off the nodes that cannot run their images, and off edge nodes
// unless they ask for one. What it adds at admission stays until a template's owner changes that.
package placement

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
)

const (
	recordAnnotation = "nodeinit.internal/placement"
	recordFormat     = 1
)

// record says what was added to a pod and why. With it the addition can be
// taken back, when a DaemonSet changes its image or a pod is copied.
type record struct {
	Format int `json:"format"`
	// Images are the platforms of each image, by imageKey. Earlier releases used its name.
	Images map[string]platform.Set `json:"images"`
	// Own is the affinity that the pod required by itself.
	Own *corev1.NodeSelector `json:"own,omitempty"`
	// BySelector says that the platforms are in the node selector, and the affinity is as it was.
	BySelector bool `json:"bySelector,omitempty"`
}

// imageKey does not repeat the name, which tools that edit a pod as text would find first.
func imageKey(image string) string { return digest.FromString(image).Encoded()[:16] }

func (r record) platformsOf(image string) (platform.Set, bool) {
	if set, known := r.Images[imageKey(image)]; known {
		return set, true
	}
	set, known := r.Images[image]
	return set, known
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
func (r record) describe(images []string) string {
	var parts []string
	for _, name := range images {
		if set, known := r.platformsOf(name); known {
			parts = append(parts, fmt.Sprintf("%s is for %s", name, set))
		}
	}
	return strings.Join(parts, "; ")
}

// selector requires both the pod's own affinity and a shared platform. Terms are
// alternatives, so each of the pod's is joined with each operating system's.
func (r record) selector() *corev1.NodeSelector {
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

// require sets a pod's required affinity, and leaves no empty shell of one.
func require(spec *corev1.PodSpec, required *corev1.NodeSelector) {
	affinity := cmp.Or(spec.Affinity, new(corev1.Affinity))
	affinity.NodeAffinity = cmp.Or(affinity.NodeAffinity, new(corev1.NodeAffinity))
	affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	if required == nil && len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		affinity.NodeAffinity = nil
	}
	if spec.Affinity = affinity; *affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

func with(set map[string]string, key, value string) map[string]string {
	if set == nil {
		set = map[string]string{}
	}
	set[key] = value
	return set
}

// withoutPlatforms takes back what a record has added. Whatever a pod's owner has edited since is its own.
func withoutPlatforms(given corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod := *given.DeepCopy()
	if r := recordIn(pod.Annotations); len(r.Images) > 0 && !r.BySelector && equality.Semantic.DeepEqual(requiredBy(pod.Spec), r.selector()) {
		require(&pod.Spec, r.Own)
	}
	for _, label := range labelsToExclude(nil) {
		delete(pod.Spec.NodeSelector, label)
	}
	delete(pod.Annotations, recordAnnotation)
	return pod
}

// withPlatforms adds what a record says. In an object that somebody applies, it edits no affinity that is there.
func withPlatforms(given corev1.PodTemplateSpec, r record, applied bool) corev1.PodTemplateSpec {
	pod := *given.DeepCopy()
	switch {
	case len(r.Images) == 0:
		return pod
	case applied && r.Own != nil:
		r.Own, r.BySelector = nil, true
		for _, label := range labelsToExclude(r.shared()) {
			pod.Spec.NodeSelector = with(pod.Spec.NodeSelector, label, "true")
		}
	default:
		require(&pod.Spec, r.selector())
	}
	pod.Annotations = with(pod.Annotations, recordAnnotation, string(encode(r)))
	return pod
}

// withPlatformsOf gives a pod exactly what its earlier version was given, by whichever release.
func withPlatformsOf(given, before corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod := withoutPlatforms(given)
	pod.Spec.Affinity = before.Spec.Affinity
	for _, label := range labelsToExclude(nil) {
		if value, had := before.Spec.NodeSelector[label]; had {
			pod.Spec.NodeSelector = with(pod.Spec.NodeSelector, label, value)
		}
	}
	if text, had := before.Annotations[recordAnnotation]; had {
		pod.Annotations = with(pod.Annotations, recordAnnotation, text)
	}
	return pod
}

// asWritten returns a template without any of our additions.
func asWritten(given corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod := withoutPlatforms(withoutVerdict(given))
	require(&pod.Spec, requiredBy(pod.Spec))
	return pod
}

// sameForOwner is true of two templates that differ only in our additions.
func sameForOwner(a, b corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(asWritten(a), asWritten(b))
}

func imagesOf(spec corev1.PodSpec) []string {
	var names []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		names = append(names, container.Image)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// plan returns the record that a pod with no additions should have, with no images if nothing is to be added. found
// holds the images that were looked up; one that was not keeps the platforms of an earlier record.
func plan(pod corev1.PodTemplateSpec, found map[string]platform.Set, earlier ...record) record {
	next := record{Format: recordFormat, Own: requiredBy(pod.Spec), Images: map[string]platform.Set{}}
	for _, image := range imagesOf(pod.Spec) {
		set, known := found[image]
		for _, r := range earlier {
			if !known {
				set, known = r.platformsOf(image)
			}
		}
		if !known {
			return record{}
		}
		// WebAssembly and plain artifacts are for no kind of node in particular.
		if kinds := slices.DeleteFunc(slices.Clone(set), isNoNodeKind); len(kinds) > 0 || len(set) == 0 {
			next.Images[imageKey(image)] = kinds
		}
	}
	return next
}

// isNoNodeKind is also true of what would not be a label's value, and so get the pod refused.
func isNoNodeKind(p platform.Platform) bool {
	os, arch := p.Split()
	return os != string(corev1.Linux) && os != string(corev1.Windows) || arch == "" || len(validation.IsValidLabelValue(arch)) > 0
}
