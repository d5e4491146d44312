package placement

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is the webhook with a registry that only the pull secret of the namespace "team" opens.
type fixture struct {
	*webhook
	server *registrytest.Server
	// requests counts what the registry is asked, once it is filled.
	requests atomic.Int32
	// manager is the field manager of the next reviews.
	manager string
}

func (f *fixture) PullSecret(_ context.Context, namespace, name string) ([]byte, error) {
	if namespace+"/"+name != "team/login" {
		return nil, nil
	}
	return fmt.Appendf(nil, `{"auths": {%q: {"username": %q, "password": %q}}}`, f.server.Host, f.server.Username, f.server.Password), nil
}

func (*fixture) AccountPullSecrets(context.Context, string, string) ([]corev1.LocalObjectReference, error) {
	return []corev1.LocalObjectReference{{Name: "login"}}, nil
}

// ClaimAffinity ties each claim to the node of its name.
func (*fixture) ClaimAffinity(_ context.Context, _, name string) (*corev1.NodeSelector, error) {
	host := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{host}}}}, nil
}

func newFixture(t *testing.T) *fixture {
	f := new(fixture)
	f.server = registrytest.Start(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if f.requests.Add(1); strings.Contains(r.URL.Path, "/slow/") {
			select {
			case <-t.Context().Done():
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	for tag, platforms := range map[string][]string{
		"pc": {"linux/amd64"}, "pi": {"linux/arm/v6", "linux/arm64"}, "wasm": {"wasip1/wasm"},
		"all": {"linux/amd64", "linux/arm/v7", "linux/arm64", "windows/amd64"},
	} {
		var images []v1.Image
		for _, p := range platforms {
			images = append(images, registrytest.Image(t, p))
		}
		must(t, f.server.Push(t.Context(), tag+":1", registrytest.Index(t, images...)))
	}
	f.requests.Store(0)
	f.webhook = &webhook{catalog: newCatalog(registry.NewClient(registry.Settings{f.server.Host: {CA: f.server.CA}})), objects: f, nodes: new(watch.Value[[]node]), daemonSets: new(watch.Value[[]daemonSet])}
	f.nodes.Set([]node{
		{platform: "linux/amd64", holdings: platform.Holdings{f.server.Host + "/held:1": {"linux/amd64"}, f.server.Host + "/pi:1": {"linux/amd64"}}},
		{platform: "linux/arm", holdings: platform.Holdings{f.server.Host + "/held:1": {"linux/arm"}}},
	})
	return f
}

// review returns an object as the API server would store it. In its text, @ stands for the registry.
func (f *fixture) review(t *testing.T, kind, namespace, object, old string) (string, []string) {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(object, "@", f.server.Host+"/")))
	must(t, err)
	request := &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind{Kind: kind}, Namespace: namespace, Operation: admissionv1.Create,
		OldObject: runtime.RawExtension{Raw: []byte(old)}, Options: runtime.RawExtension{Raw: encode(metav1.UpdateOptions{FieldManager: f.manager})},
	}
	if old != "" {
		request.Operation = admissionv1.Update
	}
	var warnings []string
	// Each is called again after the other's change.
	for _, path := range []string{"/", edgePath, "/", edgePath} {
		request.Object.Raw = raw
		response, err := f.admit(t.Context(), path, request)
		must(t, err)
		if warnings = append(warnings, response.Warnings...); !response.Allowed {
			t.Error("it was refused")
		}
		if response.Patch != nil {
			steps, err := jsonpatch.DecodePatch(response.Patch)
			must(t, err)
			raw, err = steps.Apply(raw)
			must(t, err)
		}
	}
	return string(raw), warnings
}

// terms words an object's required affinity: alternatives between bars, and each requirement by its values.
func terms(t *testing.T, kind, object string) string {
	s, err := subjectOf(kind, []byte(object))
	must(t, err)
	var all []string
	if required := requiredBy(s.pod.Spec); required != nil {
		for _, term := range required.NodeSelectorTerms {
			var words []string
			for _, requirement := range append(term.MatchFields, term.MatchExpressions...) {
				words = append(words, strings.Join(requirement.Values, ","))
			}
			all = append(all, strings.Join(words, " "))
		}
	}
	not := ""
	for _, label := range slices.Sorted(maps.Keys(s.pod.Spec.NodeSelector)) {
		if name, ours := strings.CutPrefix(label, notPrefix); ours {
			not = cmp.Or(not, ", not") + " " + name
		}
	}
	return strings.Join(all, " | ") + not
}

func ownedBy(kind, uid string) string {
	return fmt.Sprintf("ownerReferences: [{kind: %s, uid: %s, controller: true}]", kind, uid)
}

func pod(metadata, spec string, images ...string) string {
	containers := make([]corev1.Container, len(images))
	for i, image := range images {
		containers[i].Image = image
	}
	encoded, _ := json.Marshal(containers)
	return fmt.Sprintf("{metadata: {%s}, spec: {containers: %s, %s}}", metadata, encoded, spec)
}

const (
	login = "imagePullSecrets: [{name: missing}, {name: login}], "
	zones = `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
		{matchExpressions: [{key: zone, operator: In, values: [attic]}]}, {}, {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}`
)

func TestWhatAdmissionAddsToAPod(t *testing.T) {
	f := newFixture(t)
	for name, test := range map[string]struct{ pod, want string }{
		"one platform":                {pod("", login, "@pc:1"), "linux amd64"},
		"two operating systems":       {pod("annotations: {a: b}", login, "@all:1"), "linux amd64,arm,arm64 | windows amd64"},
		"what two images share":       {pod("", login+"initContainers: [{image: '@pi:1'}]", "@all:1"), "linux arm,arm64"},
		"nothing shared":              {pod("", login, "@pc:1", "@pi:1"), "none"},
		"its own terms":               {pod(ownedBy("ReplicaSet", "r"), login+zones, "@pc:1"), "attic linux amd64 |  | n1 linux amd64"},
		"terms that somebody applies": {pod("", login+zones, "@pi:1"), "attic |  | n1, not linux-amd64 windows-amd64"},
		"other affinity":              {pod("", login+"affinity: {podAffinity: {}}", "@pc:1"), "linux amd64"},
		"only preferences":            {pod("", login+"affinity: {nodeAffinity: {}}", "@pc:1"), "linux amd64"},
		"a system image":              {pod("", "", "nodeinit.internal/toolbox:stable"), "linux amd64,arm,arm64"},
		"an image only nodes hold":    {pod("", login, "@held:1"), "linux amd64,arm"},
		"one that is never pulled":    {pod("", login+"initContainers: [{image: '@pi:1', imagePullPolicy: Never}]"), "linux amd64"},
		"WebAssembly":                 {pod("", login, "@wasm:1"), ""},
		"one of two is unknown":       {pod("", login, "@pc:1", "@unknown:1"), ""},
		"no pull secret":              {pod("", "", "@pc:1"), ""},
		"no image's name":             {pod("", "", "Not A Name"), ""},
		"a pod that opts out":         {pod("labels: {"+admission.OptOutLabel+": "+admission.OptOut+"}", login, "@pc:1"), ""},
		"a pod that names its node":   {pod("", login+"nodeName: n1", "@pc:1"), ""},
	} {
		admitted, warnings := f.review(t, "Pod", "team", test.pod, "")
		if got := terms(t, "Pod", admitted); got != test.want || (test.want == "none") != (len(warnings) > 0) {
			t.Errorf("%s: got %q with the warnings %q, want %q", name, got, warnings, test.want)
		}
		if test.want == "" && strings.Contains(admitted, recordAnnotation) {
			t.Errorf("%s: it was changed to %s", name, admitted)
		}
		if s, _ := subjectOf("Pod", []byte(admitted)); strings.Contains(s.pod.Annotations[recordAnnotation], f.server.Host) {
			t.Errorf("%s: the annotation repeats an image's name: %s", name, admitted)
		}
		if again, _ := f.review(t, "Pod", "team", admitted, ""); !jsonpatch.Equal([]byte(again), []byte(admitted)) {
			t.Errorf("%s: a second review made %s of %s", name, again, admitted)
		}
	}
	if admitted, _ := f.review(t, "Pod", "other", pod("", login, "@pc:1"), ""); terms(t, "Pod", admitted) != "" {
		t.Error("a namespace without the secret got an answer from the cache")
	}
}

func TestADaemonSetFollowsItsImage(t *testing.T) {
	f := newFixture(t)
	stored := ""
	step := func(what, namespace, object, want string) {
		t.Helper()
		stored, _ = f.review(t, "DaemonSet", namespace, object, stored)
		if got := terms(t, "DaemonSet", stored); got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}
	manifest := func(spec, image string) string { return "{spec: {template: " + pod("", spec, image) + "}}" }
	setImage := func(from, to string) string {
		return strings.Replace(stored, `"image":"`+f.server.Host+"/"+from, `"image":"@`+to, 1)
	}

	step("created", "team", manifest("", "@pc:1"), "linux amd64")
	step("given another image", "team", setImage("pc", "pi"), "linux arm,arm64")
	step("given one that is unknown", "team", setImage("pi", "unknown"), "")
	step("replaced, with terms of its own", "team", manifest(zones, "@pc:1"), "attic |  | n1, not linux-arm linux-arm64 windows-amd64")
	step("changed while its registry refuses", "other", manifest("hostPID: true, "+zones, "@pc:1"), "attic |  | n1, not linux-arm linux-arm64 windows-amd64")
	step("opted out", "team", `{"metadata":{"labels":{"`+admission.OptOutLabel+`":"`+admission.OptOut+`"}},`+stored[1:], "attic |  | n1")
}

func TestReplicasShareOneLookUpHoweverSlow(t *testing.T) {
	f := newFixture(t)
	began := time.Now()
	for range 20 {
		for image, want := range map[string]string{"@pc:1": "linux amd64", "@slow:1": ""} {
			if admitted, _ := f.review(t, "Pod", "team", pod("", login, image), ""); terms(t, "Pod", admitted) != want {
				t.Fatalf("got %s", admitted)
			}
		}
	}
	// That is one HEAD for each image, and one GET for the index.
	if took := time.Since(began); took > 4*lookUpBudget || f.requests.Load() != 3 {
		t.Errorf("it took %s and %d requests", took, f.requests.Load())
	}
}

func TestWhenAWaitingPodGetsAnEvent(t *testing.T) {
	needsPi := record{Images: map[string]platform.Set{"app": {"linux/arm64"}}}
	pc, pi := node{platform: "linux/amd64"}, node{platform: "linux/arm64"}
	for _, test := range []struct {
		pod   waitingPod
		nodes []node
		want  string
	}{
		{waitingPod{record: needsPi, refused: true}, []node{pc, pc}, "No node can run this pod's images: app is for linux/arm64, and the nodes in question are linux/amd64."},
		{waitingPod{record: needsPi, refused: true}, []node{pc, pi}, "1 of 2 nodes cannot"},
		{waitingPod{record: needsPi, refused: true}, []node{pi}, ""},
		{waitingPod{record: needsPi}, []node{pc}, ""},
		{waitingPod{refused: true}, []node{pc}, ""},
	} {
		test.pod.images = []string{"app"}
		if got := explain(test.pod, test.nodes); !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
