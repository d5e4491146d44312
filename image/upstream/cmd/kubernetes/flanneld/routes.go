package flanneld

import (
	"context"
	"log"
	"time"

	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/vishvananda/netlink"
)

const routeCheckPeriod = 5 * time.Second

// routeKeeper announces a node's lease again when the route to it is gone.
// Flannel sets a route once, but the kernel drops it whenever the link or its
// address blinks.
type routeKeeper struct {
	subnet.Manager
	tunnel string
}

func (k routeKeeper) WatchLeases(ctx context.Context, out chan []lease.LeaseWatchResult) error {
	defer close(out)
	in := make(chan []lease.LeaseWatchResult)
	ended := make(chan error, 1)
	go func() { ended <- k.Manager.WatchLeases(ctx, in) }()

	known := map[ip.IP4Net]lease.Lease{}
	check := time.NewTicker(routeCheckPeriod)
	defer check.Stop()
	for {
		select {
		case results, open := <-in:
			if !open {
				return <-ended
			}
			remember(known, results)
			for _, result := range results {
				k.pass(result.Events, out)
			}
		case <-check.C:
			routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
			if missing := unrouted(known, routes); err == nil && len(missing) > 0 {
				k.pass(missing, out)
			}
		}
	}
}

func (k routeKeeper) pass(events []lease.Event, out chan<- []lease.LeaseWatchResult) {
	rest, err := k.divert(events)
	if err != nil {
		log.Printf("cannot route to a foreign node: %v", err)
	}
	if len(rest) > 0 {
		out <- []lease.LeaseWatchResult{{Events: rest}}
	}
}

func remember(known map[ip.IP4Net]lease.Lease, results []lease.LeaseWatchResult) {
	for _, result := range results {
		for _, event := range result.Events {
			if event.Type == lease.EventRemoved {
				delete(known, event.Lease.Subnet)
			} else {
				known[event.Lease.Subnet] = event.Lease
			}
		}
	}
}

// unrouted returns an event for each lease without a route. Flannel itself
// skips the one of this node.
func unrouted(known map[ip.IP4Net]lease.Lease, routes []netlink.Route) []lease.Event {
	routed := map[ip.IP4Net]bool{}
	for _, route := range routes {
		if route.Dst != nil && route.Dst.IP.To4() != nil {
			routed[ip.FromIPNet(route.Dst)] = true
		}
	}
	var events []lease.Event
	for podRange, held := range known {
		if !routed[podRange] {
			events = append(events, lease.Event{Type: lease.EventAdded, Lease: held})
		}
	}
	return events
}
