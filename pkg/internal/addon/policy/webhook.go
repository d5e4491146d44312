package policy

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

const (
	webhookName = "nodeinit-network-policy"
	webhookPath = "/network-policy"
)

//go:embed webhook.yaml
var registrationTemplate string

// registration is what has the API servers call the webhook. atRisk is a result of namespacesAtRisk.
func registration(config component.AddonsConfig, atRisk string) (objects managed.Objects, _ error) {
	err := managed.Add(&objects, config.Settings.Has(cluster.NetworkPolicy), struct{ Name, ClientConfig, OptOutLabel, OptOut, AtRisk string }{
		webhookName, admission.ClientConfig(config, webhookPath), admission.OptOutLabel, admission.OptOut, atRisk,
	}, registrationTemplate)
	return objects, err
}

// namespacesAtRisk lists, as JSON, those with a policy that some node cannot enforce. It is empty if there is none.
func namespacesAtRisk(nodes []node, scopes []scope) string {
	if len(scopes) == 0 || len(unable(nodes)) == 0 {
		return ""
	}
	namespaces := map[string]bool{}
	for _, s := range scopes {
		namespaces[s.namespace] = true
	}
	return string(kube.Encode(slices.Sorted(maps.Keys(namespaces))))
}

// objects is the part of the Kubernetes API that the webhook needs.
type objects interface {
	NetworkPolicies(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error)
	Node(ctx context.Context, name string) (corev1.Node, error)
}

// webhook keeps new pods off the nodes that cannot enforce their policies.
type webhook struct{ objects objects }

// admit asks the API and no mirror, which could lack the policy that came just before its pod.
func (w webhook) admit(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	var created corev1.Pod
	if err := json.Unmarshal(request.Object.Raw, &created); err != nil {
		return nil, err
	}
	created.Namespace = request.Namespace
	policies, err := w.objects.NetworkPolicies(ctx, request.Namespace)
	if err != nil {
		return nil, err
	}
	subject, response := podOf(created), &admissionv1.AdmissionResponse{Allowed: true}
	selected := slices.ContainsFunc(policies, func(policy networkingv1.NetworkPolicy) bool { return scopeOf(policy).selects(subject) })
	if !selected {
		return response, nil
	}
	if refusal := w.checkNode(ctx, subject.node); refusal != nil {
		return &admissionv1.AdmissionResponse{Result: refusal}, nil
	}
	if created.Spec.NodeSelector[AbleLabel] != "true" {
		selector := map[string]string{}
		maps.Copy(selector, created.Spec.NodeSelector)
		selector[AbleLabel] = "true"
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		response.Patch = fmt.Appendf(nil, `[{"op": "add", "path": "/spec/nodeSelector", "value": %s}]`, kube.Encode(selector))
	}
	return response, nil
}

// checkNode refuses a node that a pod names. Otherwise the kubelet would, and the pod's owner make another, without end.
func (w webhook) checkNode(ctx context.Context, name string) (refusal *metav1.Status) {
	if name == "" {
		return nil
	}
	// If the Node cannot be read, that is left to the kubelet.
	if named, err := w.objects.Node(ctx, name); err != nil || named.Labels[AbleLabel] == "true" {
		return nil
	}
	return &metav1.Status{
		Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden,
		Message: "a NetworkPolicy selects this pod, and the node that it names cannot enforce policies; name another node, or none",
	}
}
