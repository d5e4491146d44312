package kube

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
)

// RunsLabel starts the label of the voter that has a controller's lease. The controller's name follows.
const RunsLabel = "runs.nodeinit.internal/"

// ControllerLease lets one copy of the controller manager or the scheduler work. The zero value is one that was never made.
type ControllerLease struct {
	// Host is the hostname of the machine that holds it, if one does.
	Host     string
	Duration time.Duration
	// Version changes with each renewal.
	Version string
}

func (c *Client) systemLeases() dynamic.ResourceInterface {
	return c.api.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(metav1.NamespaceSystem)
}

// ControllerLease returns one as it is now.
func (c *Client) ControllerLease(ctx context.Context, name string) (ControllerLease, error) {
	lease, err := convert[coordinationv1.Lease](c.systemLeases().Get(ctx, name, metav1.GetOptions{}))
	host, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return ControllerLease{host, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second, lease.ResourceVersion}, ignoreNotFound(err)
}

// FreeControllerLease fails if the lease has been renewed since it was read.
func (c *Client) FreeControllerLease(ctx context.Context, name string, seen ControllerLease) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"holderIdentity":""}}`, seen.Version)
	_, err := c.systemLeases().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}
