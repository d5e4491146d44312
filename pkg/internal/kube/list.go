package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// List returns objects from the API server's cache. A kind that the cluster lacks has none.
func List[T any](ctx context.Context, c *Client, kind schema.GroupVersionResource, namespace, selector string) ([]T, error) {
	list, err := convert[struct {
		Items []T `json:"items"`
	}](c.api.Resource(kind).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, ResourceVersion: fromCache}))
	return list.Items, ignoreNotFound(err)
}
