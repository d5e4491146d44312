package policy

import (
	"context"
	"errors"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
)

// shop is a cluster with one policy, which selects app=db in that namespace. Only its node "ours" enforces policies.
type shop struct{}

func (shop) NetworkPolicies(_ context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
	var policy networkingv1.NetworkPolicy
	policy.Namespace, policy.Spec.PodSelector.MatchLabels = namespace, map[string]string{"app": "db"}
	switch namespace {
	case "shop":
		return []networkingv1.NetworkPolicy{policy}, nil
	case "unreadable":
		return nil, errors.New("etcd has no leader")
	}
	return nil, nil
}

func (shop) Node(_ context.Context, name string) (node corev1.Node, _ error) {
	if name == "future" {
		return node, errors.New("not found")
	}
	node.Labels = map[string]string{AbleLabel: fmt.Sprint(name == "ours")}
	return node, nil
}

func TestASelectedPodNeedsANodeThatEnforces(t *testing.T) {
	selecting := func(others string) string {
		return `[{"op": "add", "path": "/spec/nodeSelector", "value": {` + others + `"` + AbleLabel + `":"true"}}]`
	}
	for _, test := range []struct{ namespace, app, spec, want string }{
		{"shop", "db", ``, selecting("")},
		{"shop", "db", `"nodeSelector": {"disk": "ssd"}`, selecting(`"disk":"ssd",`)},
		{"shop", "db", `"nodeSelector": {"` + AbleLabel + `": "false"}`, selecting("")},
		{"shop", "db", `"nodeSelector": {"` + AbleLabel + `": "true"}`, ""},
		{"shop", "db", `"nodeName": "ours"`, selecting("")},
		{"shop", "db", `"nodeName": "future"`, selecting("")},
		{"shop", "db", `"nodeName": "foreign"`, "refused"},
		{"shop", "web", `"nodeName": "foreign"`, ""},
		{"other", "db", ``, ""},
		{"unreadable", "db", ``, "failed"},
	} {
		// A controller's pod has no namespace of its own yet.
		object := fmt.Appendf(nil, `{"metadata": {"labels": {"app": %q}}, "spec": {%s}}`, test.app, test.spec)
		got := "failed"
		if response, err := (webhook{shop{}}).admit(t.Context(), &admissionv1.AdmissionRequest{Namespace: test.namespace, Object: runtime.RawExtension{Raw: object}}); err == nil {
			got = map[bool]string{true: string(response.Patch), false: "refused"}[response.Allowed]
		}
		if got != test.want {
			t.Errorf("%s in %s: got %q, want %q", object, test.namespace, got, test.want)
		}
	}
}

func TestPodsWaitForTheWebhookOnlyWhereTheyAreAtRisk(t *testing.T) {
	able, mixed := []node{{name: "ours", able: true}}, []node{{name: "ours", able: true}, {name: "foreign"}}
	policies := []scope{{namespace: "shop"}, {namespace: "123"}, {namespace: "shop"}}
	for _, test := range []struct {
		nodes    []node
		scopes   []scope
		disabled []string
		want     string
	}{
		{able, policies, nil, "Ignore [disabled] "},
		{mixed, nil, nil, "Ignore [disabled] "},
		{mixed, policies, nil, "Ignore [disabled] Fail [123 shop] "},
		{mixed, policies, []string{cluster.NetworkPolicy}, ""},
	} {
		objects, err := registration(component.AddonsConfig{Settings: cluster.Settings{Disabled: test.disabled}}, namespacesAtRisk(test.nodes, test.scopes))
		var typed registrationv1.MutatingWebhookConfiguration
		for _, object := range objects.Wanted {
			err = errors.Join(err, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &typed, true))
		}
		got := ""
		for _, hook := range typed.Webhooks {
			got += fmt.Sprintf("%s %s ", *hook.FailurePolicy, hook.NamespaceSelector.MatchExpressions[0].Values)
		}
		if got != test.want || err != nil {
			t.Errorf("got %q (%v), want %q", got, err, test.want)
		}
	}
}
