package flanneld

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"time"

	"github.com/vishvananda/netlink"
)

// keepServiceRoute lets the node's own programs reach Services on a network with no gateway.
// kube-proxy rewrites a packet only after the kernel has found some route for it.
func keepServiceRoute(ctx context.Context, services *net.IPNet, link *net.Interface, source net.IP) {
	route := netlink.Route{Dst: services, LinkIndex: link.Index, Src: source, Scope: netlink.SCOPE_LINK}
	for failing := false; ; {
		err := netlink.RouteAdd(&route)
		if errors.Is(err, os.ErrExist) {
			err = nil
		}
		if err != nil && !failing {
			log.Printf("cannot add the route to %s: %v", services, err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(routeCheckPeriod):
		}
	}
}
