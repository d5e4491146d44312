package placement

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
)

const (
	everyTaint = "tolerations: [{operator: Exists}], "
	wantsEdge  = "nodeSelector: {nodeinit.internal/edge: 'true'}, "
)

func nodeNamed(name, arch, zone string, taints ...corev1.TaintEffect) node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: arch, "zone": zone, "disk": "ssd",
	}}}
	for _, effect := range taints {
		n.Labels[kube.EdgeLabel], n.Annotations = "true", map[string]string{"nodeinit.internal/edge-tenants": "other tenant"}
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: kube.EdgeLabel, Effect: effect})
	}
	return keepOfNode(n)
}

var home, shop = nodeNamed("home", "amd64", "home"), nodeNamed("till", "arm64", "shop", corev1.TaintEffectNoSchedule)

func newEdgeFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.nodes.Set([]node{home, shop})
	return f
}

func requiring(list, requirement string) string {
	return fmt.Sprintf("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{%s: [{%s}]}]}}}", list, requirement)
}

func mayGoToEdge(t *testing.T, kind, object string) bool {
	s, err := subjectOf(kind, []byte(object))
	must(t, err)
	return toleratesEdge(s.pod.Spec.Tolerations) && s.pod.Spec.NodeSelector[notEdgeLabel] == ""
}

func TestOnlyWhatAsksMayGoToAnEdgeNode(t *testing.T) {
	f := newEdgeFixture(t)
	for spec, want := range map[string]bool{
		"": false,
		"nodeSelector: {kubernetes.io/arch: arm64}":                                      false,
		"nodeSelector: {disk: ssd}":                                                      false,
		requiring("matchExpressions", "key: zone, operator: NotIn, values: [home]"):      false,
		requiring("matchExpressions", "key: kubernetes.io/hostname, operator: Exists"):   false,
		requiring("matchExpressions", "key: "+kube.EdgeLabel+", operator: DoesNotExist"): false,
		wantsEdge: true,
		"nodeSelector: {kubernetes.io/hostname: till}":                                 true,
		"nodeSelector: {zone: shop, disk: ssd}":                                        true,
		"nodeName: till":                                                               true,
		requiring("matchExpressions", "key: "+kube.EdgeLabel+", operator: Exists"):     true,
		requiring("matchExpressions", "key: zone, operator: In, values: [home, shop]"): true,
		requiring("matchFields", "key: metadata.name, operator: In, values: [till]"):   true,
		"affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{preference: {matchExpressions: [{key: zone, operator: In, values: [shop]}]}}]}}": true,
	} {
		for _, spec := range []string{spec, everyTaint + spec} {
			template := pod("labels: {"+admission.OptOutLabel+": "+admission.OptOut+"}", spec, "@pc:1")
			for kind, manifest := range map[string]string{"Pod": template, "DaemonSet": daemonSetOf("", template)} {
				if admitted, _ := f.review(t, kind, "team", manifest, ""); mayGoToEdge(t, kind, admitted) != want {
					t.Errorf("want %t of %s", want, admitted)
				}
			}
		}
	}
	claims := func(name string) string { return "volumes: [{persistentVolumeClaim: {claimName: " + name + "}}]" }
	for manifest, want := range map[string]bool{
		pod("", "tolerations: [{key: "+kube.EdgeLabel+", effect: PreferNoSchedule}]", "@pc:1"): true,
		pod("", claims("till"), "@pc:1"):                          true,
		pod("", everyTaint+claims("home"), "@pc:1"):               false,
		pod(ownedBy("ReplicaSet", "tenant"), everyTaint, "@pc:1"): true,
		pod(ownedBy("ReplicaSet", "tenant"), "", "@pc:1"):         false,
		pod(ownedBy("DaemonSet", "plain"), requiring("matchFields", "key: metadata.name, operator: In, values: [till]"), "@pc:1"): false,
	} {
		if admitted, _ := f.review(t, "Pod", "", manifest, ""); mayGoToEdge(t, "Pod", admitted) != want {
			t.Errorf("want %t of %s", want, admitted)
		}
	}
}

func TestADaemonSetThatStopsAskingLeavesTheEdge(t *testing.T) {
	f := newEdgeFixture(t)
	stored, _ := f.review(t, "DaemonSet", "team", daemonSetOf("", pod("", wantsEdge, "@pc:1")), "")
	var d appsv1.DaemonSet
	must(t, json.Unmarshal([]byte(stored), &d))
	d.Spec.Template.Spec.NodeSelector = nil
	if changed, _ := f.review(t, "DaemonSet", "team", string(encode(d)), stored); mayGoToEdge(t, "DaemonSet", changed) {
		t.Errorf("got %s", changed)
	}
}

func TestWhatBecomesOfADaemonSetOfTheLastRelease(t *testing.T) {
	open := nodeNamed("till", "arm64", "shop", corev1.TaintEffectPreferNoSchedule)
	for _, test := range []struct {
		uid, spec string
		want      verdict
	}{
		{"plain", "", asIs}, {"tenant", "", letIn}, {"plain", wantsEdge, letIn},
		{"plain", everyTaint, keptOut}, {"tenant", everyTaint, asIs}, {"plain", everyTaint + wantsEdge, asIs},
	} {
		f := newEdgeFixture(t)
		var d appsv1.DaemonSet
		must(t, yaml.Unmarshal([]byte(daemonSetOf("uid: "+test.uid, pod("", test.spec, "@pc:1"))), &d))
		kept := keepOfDaemonSet(d)
		if got := kept.needs([]node{home, shop}); got != test.want || kept.needs([]node{home}) != asIs || kept.needs([]node{home, open}) != asIs {
			t.Errorf("%+v: it needs %d, or needs something too early", test, got)
		}
		f.daemonSets.Set([]daemonSet{kept})
		if admitted, _ := f.review(t, "Pod", "", pod(ownedBy("DaemonSet", test.uid), test.spec, "@pc:1"), ""); (terms(t, "Pod", admitted) == ", not edge") != (test.want == keptOut) {
			t.Errorf("%+v: meanwhile its pod is %s", test, admitted)
		}
		f.manager = kube.ReadmitManager
		after, _ := f.review(t, "DaemonSet", "", string(encode(d)), string(encode(d)))
		must(t, json.Unmarshal([]byte(after), &d))
		if keepOfDaemonSet(d).needs([]node{home, shop}) != asIs {
			t.Errorf("%+v: readmission left %s", test, after)
		}
	}
}

func TestWhichWaitingPodsAreLetIn(t *testing.T) {
	for _, test := range []struct {
		pod     waitingPod
		wantsIn bool
	}{
		{waitingPod{refused: true}, false},
		{waitingPod{refused: true, spec: corev1.PodSpec{NodeSelector: map[string]string{"zone": "shop"}}}, true},
		{waitingPod{refused: true, owner: metav1.OwnerReference{UID: "tenant"}}, true},
		{waitingPod{owner: metav1.OwnerReference{UID: "tenant"}}, false},
	} {
		if got, err := test.pod.needsLettingIn(t.Context(), new(fixture), []node{home, shop}); got != test.wantsIn || err != nil {
			t.Errorf("%+v: got %t, %v", test, got, err)
		}
	}
}

func TestANodeSaysWhatItIsNot(t *testing.T) {
	moved := nodeNamed("till", "arm64", "shop", corev1.TaintEffectNoSchedule)
	moved.labels[notEdgeLabel], moved.labels[notPrefix+"linux-arm"] = "true", "true"
	changes := labelChanges(moved)
	if got := slices.Sorted(maps.Keys(changes)); !slices.Equal(got, []string{notEdgeLabel, notPrefix + "linux-amd64", notPrefix + "windows-amd64"}) || changes[notEdgeLabel] != nil {
		t.Errorf("got %v", changes)
	}
	if labelChanges(home)[notEdgeLabel] == nil {
		t.Error("an ordinary node does not say so")
	}
}
