package placement

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
)

const (
	// lookUpBudget is within the timeout in webhook.yaml, so that what nodes hold can still be used.
	lookUpBudget = 3 * time.Second
	// These bound what one pod can make the webhook ask for.
	maxImages, maxPullSecrets, maxLogins, maxVolumes = 32, 16, 8, 64

	edgePath = "/edge"
)

// objects is the part of the Kubernetes API that admission needs.
type objects interface {
	PullSecret(ctx context.Context, namespace, name string) ([]byte, error)
	AccountPullSecrets(ctx context.Context, namespace, name string) ([]corev1.LocalObjectReference, error)
	ClaimAffinity(ctx context.Context, namespace, name string) (*corev1.NodeSelector, error)
}

// webhook admits everything, and only ever adds to it.
type webhook struct {
	catalog    *catalog
	objects    objects
	nodes      *watch.Value[[]node]
	daemonSets *watch.Value[[]daemonSet]
}

// subject is a pod, or the template of a DaemonSet, whose pods would otherwise wait for ever on the wrong nodes.
type subject struct {
	root     string
	pod      corev1.PodTemplateSpec
	optedOut bool
	// uid is a DaemonSet's once it exists, and owner a pod's controller.
	uid   types.UID
	owner metav1.OwnerReference
}

func (s subject) isTemplate() bool { return s.root != "" }

func subjectOf(kind string, object []byte) (s subject, _ error) {
	var daemonSet struct {
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct{ Template *corev1.PodTemplateSpec }
	}
	var err error
	if kind == "Pod" {
		err = json.Unmarshal(object, &s.pod)
	} else {
		s.root, daemonSet.Spec.Template = "/spec/template", &s.pod
		err = json.Unmarshal(object, &daemonSet)
	}
	s.optedOut = s.pod.Labels[admission.OptOutLabel] == admission.OptOut || daemonSet.Labels[admission.OptOutLabel] == admission.OptOut
	s.uid, s.owner = daemonSet.UID, controllerOf(&s.pod)
	return s, err
}

// review is one request of the API server.
type review struct {
	subject
	namespace string
	// before is the stored version in an update.
	before                  corev1.PodTemplateSpec
	isUpdate, isReadmission bool
}

func reviewOf(request *admissionv1.AdmissionRequest) (review, error) {
	s, err := subjectOf(request.Kind.Kind, request.Object.Raw)
	old, _ := subjectOf(request.Kind.Kind, request.OldObject.Raw) // A new object has none.
	var options metav1.UpdateOptions
	_ = json.Unmarshal(request.Options.Raw, &options) // Without any, it is no readmission.
	return review{s, request.Namespace, old.pod, request.Operation == admissionv1.Update, options.FieldManager == kube.ReadmitManager}, err
}

func (w *webhook) admit(ctx context.Context, path string, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	r, err := reviewOf(request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpBudget)
	defer cancel()
	response := &admissionv1.AdmissionResponse{Allowed: true}
	var placed corev1.PodTemplateSpec
	if path == edgePath {
		if placed, err = w.placeByEdge(ctx, r); err != nil {
			return nil, err
		}
	} else {
		placed = w.placeByPlatform(ctx, r)
		if next, nodes := recordIn(placed.Annotations), w.nodes.Get(); len(nodes) > 0 && len(next.Images) > 0 && len(excluded(next, nodes)) == len(nodes) {
			response.Warnings = []string{fmt.Sprintf("no node can run this yet: %s", next.describe(imagesOf(placed.Spec)))}
		}
	}
	if steps := patch(r.root, r.pod, placed); len(steps) > 0 {
		response.PatchType, response.Patch = new(admissionv1.PatchTypeJSONPatch), encode(steps)
	}
	return response, nil
}

// placeByPlatform asks no registry about a template that its owner has not changed: another answer would restart every pod.
func (w *webhook) placeByPlatform(ctx context.Context, r review) corev1.PodTemplateSpec {
	own := withoutPlatforms(r.pod)
	switch {
	case r.isUpdate && !r.isTemplate():
		// Where a pod may run is fixed, but for what is added while it is gated.
		if equality.Semantic.DeepEqual(asWritten(r.pod).Spec.Affinity, asWritten(r.before).Spec.Affinity) {
			return withPlatformsOf(r.pod, r.before)
		}
		return r.pod
	case r.optedOut:
		return own
	case r.isUpdate && sameForOwner(r.pod, r.before):
		return withPlatformsOf(r.pod, r.before)
	case r.pod.Spec.NodeName != "" && !r.isTemplate():
		// A pod that names its node is not scheduled. The kubelet would refuse it, and its owner make another, without end.
		return own
	}
	next := plan(own, w.lookUp(ctx, r.namespace, r.subject), recordIn(r.pod.Annotations), recordIn(r.before.Annotations))
	return withPlatforms(own, next, r.owner.UID == "")
}

// lookUp returns the platforms of those images for which a registry or a node has them in time.
func (w *webhook) lookUp(ctx context.Context, namespace string, s subject) map[string]platform.Set {
	images := imagesOf(s.pod.Spec)
	if len(images) > maxImages {
		return nil
	}
	pullSecrets := w.pullSecrets(ctx, namespace, s)
	var mu sync.Mutex
	var lookUps sync.WaitGroup
	found := map[string]platform.Set{}
	for _, image := range images {
		lookUps.Go(func() {
			if set, known := w.platforms(ctx, image, neverPulled(s.pod.Spec, image), pullSecrets); known {
				mu.Lock()
				defer mu.Unlock()
				found[image] = set
			}
		})
	}
	lookUps.Wait()
	return found
}

func (w *webhook) platforms(ctx context.Context, image string, onlyHeld bool, pullSecrets [][]byte) (platform.Set, bool) {
	name, err := registry.FullName(image)
	if err != nil {
		return nil, false
	}
	if !onlyHeld {
		var logins []registry.Login
		for _, secret := range pullSecrets {
			logins = append(logins, registry.LoginsFor(name, secret)...)
		}
		if set, err := w.catalog.platforms(ctx, name, logins[:min(len(logins), maxLogins)]); err == nil {
			return set, true
		}
	}
	var held []platform.Platform
	for _, n := range w.nodes.Get() {
		held = append(held, n.holdings[name]...)
	}
	return platform.NewSet(held...), len(held) > 0
}

// neverPulled is true if the pod forbids asking a registry for the image.
func neverPulled(spec corev1.PodSpec, image string) bool {
	return !slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return c.Image == image && c.ImagePullPolicy != corev1.PullNever
	})
}

// pullSecrets leaves out those that cannot be read. The look-up then fails for want of them.
func (w *webhook) pullSecrets(ctx context.Context, namespace string, s subject) (contents [][]byte) {
	names := s.pod.Spec.ImagePullSecrets
	if len(names) == 0 && s.isTemplate() {
		// A pod has been given its account's by now, but a template has not.
		names, _ = w.objects.AccountPullSecrets(ctx, namespace, cmp.Or(s.pod.Spec.ServiceAccountName, "default"))
	}
	for _, secret := range names[:min(len(names), maxPullSecrets)] {
		if content, _ := w.objects.PullSecret(ctx, namespace, secret.Name); content != nil {
			contents = append(contents, content)
		}
	}
	return contents
}
