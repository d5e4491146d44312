package leader

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// taintFullNodes does for nodes what they may not do themselves. A silent one stays as it was.
func taintFullNodes(ctx context.Context, client NodeAPI, nodes []corev1.Node, reports []wire.PeerStatus) error {
	var errs []error
	for _, node := range nodes {
		if i := slices.IndexFunc(reports, func(r wire.PeerStatus) bool { return r.Name == node.Name }); i >= 0 && reports[i].Live() {
			errs = append(errs, client.TaintAsFull(ctx, node, reports[i].Has(health.DiskFull)))
		}
	}
	return errors.Join(errs...)
}
