package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
)

// RunsLabel starts the label of the voter that has last had a controller's lease. The controller's name follows.
const RunsLabel = "runs.nodeinit.internal/"

// ControllerLease lets one copy of the controller manager or the scheduler work. The zero value is one that was never made.
type ControllerLease struct {
	// Host is the hostname of the machine that holds it, if one does.
	Host     string
	Duration time.Duration
	// Renewed is by the holder's clock.
	Renewed time.Time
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
	return ControllerLease{
		Host: host, Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
		Renewed: ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time, Version: lease.ResourceVersion,
	}, ignoreNotFound(err)
}

// FreeControllerLease fails if the lease has been renewed since it was read.
func (c *Client) FreeControllerLease(ctx context.Context, name string, seen ControllerLease) error {
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"holderIdentity":""}}`, seen.Version)
	_, err := c.systemLeases().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

// MoveLabel gives one Node a label, and takes it from all others.
func (c *Client) MoveLabel(ctx context.Context, label, to string) error {
	labelled, err := List[corev1.Node](ctx, c, corev1.SchemeGroupVersion.WithResource("nodes"), "", label)
	for _, node := range labelled {
		if node.Name != to {
			err = errors.Join(err, c.SetNodeLabels(ctx, node.Name, map[string]*string{label: nil}))
		}
	}
	return errors.Join(err, c.SetNodeLabels(ctx, to, map[string]*string{label: new("")}))
}
