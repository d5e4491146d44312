package flanneld

import (
	"testing"

	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/vishvananda/netlink"
)

func TestOnlyLiveLeasesWithoutARouteAreRepeated(t *testing.T) {
	leaseOf := func(first string) lease.Lease {
		return lease.Lease{Subnet: ip.IP4Net{IP: ip.MustParseIP4(first), PrefixLen: 24}}
	}
	routed, lost, removed := leaseOf("10.244.1.0"), leaseOf("10.244.2.0"), leaseOf("10.244.3.0")
	known := map[ip.IP4Net]lease.Lease{}
	remember(known, []lease.LeaseWatchResult{{Events: []lease.Event{
		{Type: lease.EventAdded, Lease: routed},
		{Type: lease.EventAdded, Lease: lost},
		{Type: lease.EventAdded, Lease: removed},
		{Type: lease.EventRemoved, Lease: removed},
	}}})

	events := unrouted(known, []netlink.Route{{}, {Dst: routed.Subnet.ToIPNet()}})
	if len(events) != 1 || events[0].Type != lease.EventAdded || events[0].Lease.Subnet != lost.Subnet {
		t.Fatalf("got %+v, want only %s added again", events, lost.Subnet)
	}
}
