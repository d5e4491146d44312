// Package system keeps the objects that every cluster needs: DNS, and the
// rights of the node's own components.
package system

import (
	"cmp"
	"context"
	_ "embed"
	"log/slog"
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

var (
	//go:embed rights.yaml
	rights string
	//go:embed dns.yaml
	dns string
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
	Objects []*unstructured.Unstructured
}

// Run applies now and then until ctx ends.
func (a *Applier) Run(ctx context.Context) error {
	for {
		if err := a.applyPatiently(ctx, a.Objects); err != nil {
			return err
		}
		if !watch.Wait(ctx, reapplyPeriod) {
			return nil
		}
	}
}

func (a *Applier) applyPatiently(ctx context.Context, objects []*unstructured.Unstructured) error {
	for began := time.Now(); ; {
		var failed []*unstructured.Unstructured
		var first error
		for _, object := range objects {
			if err := a.Client.Apply(ctx, object); err != nil {
				failed, first = append(failed, object), cmp.Or(first, err)
			}
		}
		if objects = failed; first == nil || !watch.Wait(ctx, 500*time.Millisecond) {
			return nil
		}
		if time.Since(began) > giveUpAfter {
			return first
		}
		slog.Debug("applying again", "error", first)
	}
}

// Objects returns the objects, the rights first: no node's network starts without them.
func Objects(dnsAddress netip.Addr) ([]*unstructured.Unstructured, error) {
	return kube.Manifests(struct {
		DNSAddress                              netip.Addr
		Domain, KubeletClientUser, VacatedLabel string
	}{dnsAddress, cluster.Domain, kube.KubeletClientUser, kube.VacatedLabel}, rights, dns)
}
