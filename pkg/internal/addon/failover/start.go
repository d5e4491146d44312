package failover

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// startingLine tells a machine that has died from one that is slow to return from a power cut. Every voter notes the
// kubelets' Leases when the cluster comes back, since any may lead next, and no clock can be trusted at that time.
type startingLine struct {
	contact   watch.View[wire.Contact]
	unplugged func() bool
	// leases fails unless this node votes.
	leases func(context.Context) (map[string]string, error)

	noted watch.Value[map[string]string]
}

// wasUp is also true of a node that is too new to have a Lease.
func (l *startingLine) wasUp(node, lease string) bool {
	noted := l.noted.Get()
	return noted != nil && (lease == "" || noted[node] != lease)
}

// Run starts over each time that the cluster has been without a leader for longer than an election takes,
// or this machine without its network: the only voter goes on leading then, and it is not the others that are gone.
func (l *startingLine) Run(ctx context.Context) error {
	for led := time.Now(); watch.Wait(ctx, time.Second); {
		hasLeader := l.contact.Get().Leader.IsValid()
		if hasLeader {
			led = time.Now()
		}
		switch {
		case time.Since(led) > wire.SilentAfter || l.unplugged():
			l.noted.Set(nil)
		case hasLeader && l.noted.Get() == nil:
			leases, _ := l.leases(ctx) // It is tried again.
			l.noted.Set(leases)
		}
	}
	return nil
}
