package system

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/policy"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const (
	reapplyPeriod = 5 * time.Minute
	// giveUpAfter turns a lasting failure into an exit, which the daemon reports.
	giveUpAfter = 20 * time.Second
)

// Applier applies objects and puts back what is deleted. Applying is
// idempotent, so every control-plane node runs one, with no election.
type Applier struct {
	Client  *kube.Client
	Objects Objects
}

// Run applies now and then until ctx ends.
func (a *Applier) Run(ctx context.Context) error {
	for {
		if err := cmp.Or(patiently(ctx, a.Objects.Wanted, a.Client.Apply), patiently(ctx, a.Objects.Unwanted, a.Client.Withdraw)); err != nil {
			return err
		}
		if !watch.Wait(ctx, reapplyPeriod) {
			return nil
		}
	}
}

func patiently(ctx context.Context, objects []*unstructured.Unstructured, do func(context.Context, *unstructured.Unstructured) error) error {
	for began, left := time.Now(), slices.Clone(objects); ; {
		var first error
		left = slices.DeleteFunc(left, func(object *unstructured.Unstructured) bool {
			err := do(ctx, object)
			if apierrors.IsInvalid(err) && object.GetKind() == "StorageClass" {
				return true // The user has made one of that name, and its fields cannot change.
			}
			first = cmp.Or(first, err)
			return err == nil
		})
		if first == nil || !watch.Wait(ctx, 500*time.Millisecond) {
			return nil
		}
		if time.Since(began) > giveUpAfter {
			return first
		}
		slog.Debug("applying again", "error", first)
	}
}

// KeepPolicyRights lets the nodes read all pods only while there is a NetworkPolicy for them to enforce.
func KeepPolicyRights(ctx context.Context, client *kube.Client, enabled bool) error {
	objects, err := kube.Manifests(struct{}{}, policyRights)
	if err != nil {
		return err
	}
	var policies watch.Value[[]struct{}]
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return policy.Follow(ctx, client, &policies) })
	parts.Go(func() error {
		return watch.Each(ctx, &policies, policy.DemandOf, func(ctx context.Context, demand policy.Demand) error {
			applier := Applier{Client: client}
			applier.Objects.add(objects, enabled && demand == policy.Some)
			return applier.Run(ctx)
		})
	})
	return parts.Wait()
}
