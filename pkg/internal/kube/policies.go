package kube

import (
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// LabelUnchangedNode fails if the Node is no longer at that resource version.
func (c *Client) LabelUnchangedNode(ctx context.Context, name, version, key, value string) error {
	return c.patchNode(ctx, name, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{%q:%q}}}`, version, key, value))
}

// NetworkPolicies returns those of a namespace, as they are now.
func (c *Client) NetworkPolicies(ctx context.Context, namespace string) ([]networkingv1.NetworkPolicy, error) {
	policies, err := convert[networkingv1.NetworkPolicyList](c.api.Resource(networkingv1.SchemeGroupVersion.WithResource("networkpolicies")).Namespace(namespace).List(ctx, metav1.ListOptions{}))
	return policies.Items, err
}

// WebhookCreated returns when a MutatingWebhookConfiguration was made.
func (c *Client) WebhookCreated(ctx context.Context, name string) (time.Time, error) {
	found, err := c.api.Resource(admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return time.Time{}, err
	}
	return found.GetCreationTimestamp().Time, nil
}

// EvictPod evicts the pod that was seen, and not a successor under its name.
func (c *Client) EvictPod(ctx context.Context, pod corev1.ObjectReference) error {
	eviction := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": map[string]any{"name": pod.Name},
		"deleteOptions": map[string]any{"preconditions": map[string]any{"uid": string(pod.UID)}},
	}}
	_, err := c.core("pods", pod.Namespace).Create(ctx, eviction, metav1.CreateOptions{}, "eviction")
	return ignoreNotFound(err)
}
