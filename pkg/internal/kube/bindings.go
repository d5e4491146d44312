package kube

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// Binding gives groups a ClusterRole, in one namespace or without one everywhere.
type Binding struct {
	Name, Namespace, Role string
	Groups                []string
}

// KeepBindings makes these the only ones with a label. It passes over those whose namespace is missing.
func (c *Client) KeepBindings(ctx context.Context, label string, wanted []Binding) (failure error) {
	for _, b := range wanted {
		binding := &rbacv1.RoleBinding{
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "RoleBinding"},
			ObjectMeta: metav1.ObjectMeta{Name: b.Name, Namespace: b.Namespace, Labels: map[string]string{label: ""}},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: b.Role},
		}
		if b.Namespace == "" {
			binding.Kind = "ClusterRoleBinding" // It has the same fields.
		}
		for _, group := range b.Groups {
			binding.Subjects = append(binding.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
		}
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(binding)
		if err == nil {
			err = c.Apply(ctx, &unstructured.Unstructured{Object: content})
		}
		if b.Namespace == "" || !apierrors.IsNotFound(err) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			failure = cmp.Or(failure, err)
		}
	}
	for _, resource := range []string{"clusterrolebindings", "rolebindings"} {
		all := c.api.Resource(rbacv1.SchemeGroupVersion.WithResource(resource))
		found, err := all.List(ctx, metav1.ListOptions{LabelSelector: label})
		if err != nil {
			return cmp.Or(failure, err)
		}
		for _, item := range found.Items {
			if !slices.ContainsFunc(wanted, func(b Binding) bool { return b.Name == item.GetName() && b.Namespace == item.GetNamespace() }) {
				failure = cmp.Or(failure, ignoreNotFound(all.Namespace(item.GetNamespace()).Delete(ctx, item.GetName(), metav1.DeleteOptions{})))
			}
		}
	}
	return failure
}

// HasNamespace reports whether there is one of that name.
func (c *Client) HasNamespace(ctx context.Context, name string) (bool, error) {
	_, err := c.core("namespaces", "").Get(ctx, name, metav1.GetOptions{})
	return err == nil, ignoreNotFound(err)
}
