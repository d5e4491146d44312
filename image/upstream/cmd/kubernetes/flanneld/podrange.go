package flanneld

import (
	"context"
	"strings"
	"time"

	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
)

const rangeCheckPeriod = 50 * time.Millisecond

// rangeAwaiter waits for the Node to get its pod range, where flannel would exit. So flannel can start
// beside the controller manager instead of after it. It looks only in flannel's cache.
type rangeAwaiter struct{ subnet.Manager }

func (a rangeAwaiter) AcquireLease(ctx context.Context, attrs *lease.LeaseAttrs) (*lease.Lease, error) {
	for {
		acquired, err := a.Manager.AcquireLease(ctx, attrs)
		if err == nil || !strings.HasSuffix(err.Error(), "pod cidr not assigned") {
			return acquired, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(rangeCheckPeriod):
		}
	}
}
