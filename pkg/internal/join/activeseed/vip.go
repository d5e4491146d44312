package activeseed

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// VIPFollower keeps the cluster's VIP for the parts that run before the node is in touch with the cluster.
type VIPFollower struct {
	// VIP is the result.
	VIP watch.Value[netip.Addr]

	assignment watch.View[wire.Assignment]
	contact    watch.View[wire.Contact]
	// elsewhere is true at another site, whose LAN may use the same addresses.
	elsewhere bool
}

// FollowVIP starts from what the disk knows.
func FollowVIP(h datadir.Home, seed config.Config, edited bool, assignment *watch.Value[wire.Assignment], contact *watch.Value[wire.Contact]) *VIPFollower {
	membership, _, _ := h.MembershipFile().Load() // Wake reports a failure.
	f := &VIPFollower{assignment: assignment, contact: contact, elsewhere: seed.Role == config.RoleEdge}
	if !f.elsewhere {
		f.VIP.Set(vipAtBoot(seed, edited, membership))
	}
	return f
}

// vipAtBoot counts an edit that the leader has yet to hear: it may be what lets this machine have an address.
func vipAtBoot(seed config.Config, edited bool, m datadir.Membership) netip.Addr {
	if m.Assignment.ClusterID == "" || edited {
		return seed.VIP
	}
	return m.Assignment.Settings.VIP
}

// Run takes the leader's word from the first check-in on.
func (f *VIPFollower) Run(ctx context.Context) error {
	if f.elsewhere {
		return nil
	}
	if _, err := f.contact.Await(ctx, func(c wire.Contact) bool { return c.Admitted && !c.Removed }); err != nil {
		return err
	}
	for {
		assignment, changed := f.assignment.Watch()
		f.VIP.Set(assignment.Settings.VIP)
		if !watch.Wait(ctx, time.Hour, changed) {
			return nil
		}
	}
}
