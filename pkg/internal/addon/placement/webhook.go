package placement

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const (
	// lookUpBudget is within the timeout in webhook.yaml, so that what nodes hold can still be used.
	lookUpBudget  = 3 * time.Second
	maxReviewSize = 8 << 20
)

// secrets is the part of the Kubernetes API that admission needs.
type secrets interface {
	PullSecret(ctx context.Context, namespace, name string) ([]byte, error)
	AccountPullSecrets(ctx context.Context, namespace, name string) ([]corev1.LocalObjectReference, error)
}

// webhook admits everything, and only ever adds to it.
type webhook struct {
	catalog *catalog
	secrets secrets
	nodes   *watch.Value[[]node]
}

func (w *webhook) ServeHTTP(out http.ResponseWriter, in *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(out, in.Body, maxReviewSize)).Decode(&review)
	if err == nil && review.Request == nil {
		err = errors.New("the review has no request")
	}
	if err == nil {
		review.Response, err = w.admit(in.Context(), review.Request)
	}
	if err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest) // The API server then admits the object unchanged.
		return
	}
	review.Request = nil
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(review) // It fails only if the caller has gone.
}

// subject is a pod, or the template of a DaemonSet, whose pods would otherwise wait for ever on the wrong nodes.
type subject struct {
	root     string
	pod      corev1.PodTemplateSpec
	optedOut bool
}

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
	s.optedOut = s.pod.Labels[OptOutLabel] == OptOut || daemonSet.Labels[OptOutLabel] == OptOut
	return s, err
}

func (w *webhook) admit(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	s, err := subjectOf(request.Kind.Kind, request.Object.Raw)
	if err != nil {
		return nil, err
	}
	next := record{Own: ownSelector(s.pod)}
	// A pod that names its node is not scheduled. The kubelet would refuse it, and its owner make another, without end.
	if !s.optedOut && (s.pod.Spec.NodeName == "" || s.root != "") {
		before, _ := subjectOf(request.Kind.Kind, request.OldObject.Raw) // A new object has none.
		next = plan(s.pod, w.lookUp(ctx, request.Namespace, s), recordIn(s.pod.Annotations), recordIn(before.pod.Annotations))
	}

	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if steps := patch(s.root, s.pod, next); len(steps) > 0 {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch, err = json.Marshal(steps)
	}
	if nodes := w.nodes.Get(); len(nodes) > 0 && len(next.Images) > 0 && len(excluded(next, nodes)) == len(nodes) {
		response.Warnings = []string{fmt.Sprintf("no node can run this yet: %s", next.describe())}
	}
	return response, err
}

// lookUp returns the platforms of those images for which a registry or a node has them in time.
func (w *webhook) lookUp(ctx context.Context, namespace string, s subject) map[string]platform.Set {
	ctx, cancel := context.WithTimeout(ctx, lookUpBudget)
	defer cancel()
	pullSecrets := w.pullSecrets(ctx, namespace, s)
	var mu sync.Mutex
	var lookUps sync.WaitGroup
	found := map[string]platform.Set{}
	for _, image := range imagesOf(s.pod.Spec) {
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
		if set, err := w.catalog.platforms(ctx, name, logins); err == nil {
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
	if len(names) == 0 && s.root != "" {
		// A pod has been given its account's by now, but a template has not.
		names, _ = w.secrets.AccountPullSecrets(ctx, namespace, cmp.Or(s.pod.Spec.ServiceAccountName, "default"))
	}
	for _, secret := range names {
		if content, _ := w.secrets.PullSecret(ctx, namespace, secret.Name); content != nil {
			contents = append(contents, content)
		}
	}
	return contents
}
