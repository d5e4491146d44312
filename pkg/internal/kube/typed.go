package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// SystemSecrets returns those in kube-system that a label selector matches, as they are now.
func (c *Client) SystemSecrets(ctx context.Context, selector string) ([]corev1.Secret, error) {
	found, err := convert[corev1.SecretList](c.core("secrets", metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: selector}))
	return found.Items, err
}

// DeleteSystemSecret does not mind one that is gone.
func (c *Client) DeleteSystemSecret(ctx context.Context, name string) error {
	return ignoreNotFound(c.core("secrets", metav1.NamespaceSystem).Delete(ctx, name, metav1.DeleteOptions{}))
}

// Save creates an object that has no resourceVersion, and else replaces that version. So it fails if anybody has come between.
func (c *Client) Save(ctx context.Context, typed runtime.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if object := (&unstructured.Unstructured{Object: content}); err == nil && object.GetResourceVersion() == "" {
		_, err = c.builtIn(object).Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	} else if err == nil {
		_, err = c.builtIn(object).Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	return err
}

// ApplyTyped is Apply for an object that has its TypeMeta.
func (c *Client) ApplyTyped(ctx context.Context, typed runtime.Object) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return err
	}
	delete(content, "status")
	return c.Apply(ctx, &unstructured.Unstructured{Object: content})
}
