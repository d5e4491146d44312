package kube

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Status is the whole status that an object is to have.
type Status struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	// Version is that of the object as it was read.
	Version string
	JSON    []byte
}

// SetStatus fails if the object has changed since it was read.
func (c *Client) SetStatus(ctx context.Context, s Status) error {
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%s},{"op":"add","path":"/status","value":%s}]`, Encode(s.Version), s.JSON)
	_, err := c.api.Resource(s.Resource).Namespace(s.Namespace).Patch(ctx, s.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status")
	return err
}

// WroteStatus reports whether some of an object's status is from us.
func WroteStatus(meta metav1.ObjectMeta) bool {
	return slices.ContainsFunc(meta.ManagedFields, func(m metav1.ManagedFieldsEntry) bool { return m.Manager == fieldManager && m.Subresource == "status" })
}
