package flanneld

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/netip"

	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/vishvananda/netlink"
)

// directMark is in the leases of nodes that take packets for their pods straight from the LAN. Windows takes them only
// from the tunnel, but flannel can choose only for all peers at once. So unmarked leases are kept from it, and routed here.
const directMark = `{"Direct":true,`

func (k routeKeeper) AcquireLease(ctx context.Context, attrs *lease.LeaseAttrs) (*lease.Lease, error) {
	marked := *attrs
	// It comes first, because flannel reads the MAC back by cutting off the end of this text.
	marked.BackendData = append([]byte(directMark), attrs.BackendData[1:]...)
	return k.Manager.AcquireLease(ctx, &marked)
}

func isDirect(l lease.Lease) bool {
	var data struct{ Direct bool }
	return json.Unmarshal(l.Attrs.BackendData, &data) == nil && data.Direct
}

// divert handles the events of foreign nodes, and returns the others.
func (k routeKeeper) divert(events []lease.Event) (rest []lease.Event, err error) {
	for _, event := range events {
		if isDirect(event.Lease) {
			rest = append(rest, event)
		} else {
			err = errors.Join(err, k.routeForeign(event))
		}
	}
	return rest, err
}

func (k routeKeeper) routeForeign(event lease.Event) error {
	var device struct{ VtepMAC string }
	tunnel, linkErr := netlink.LinkByName(k.tunnel)
	dataErr := json.Unmarshal(event.Lease.Attrs.BackendData, &device)
	mac, macErr := net.ParseMAC(device.VtepMAC)
	pods, rangeErr := netip.ParsePrefix(event.Lease.Subnet.String())
	if err := errors.Join(linkErr, dataErr, macErr, rangeErr); err != nil {
		return err
	}
	end := tunnelEnd{pods, event.Lease.Attrs.PublicIP.ToIP().To4(), mac}
	if event.Type == lease.EventRemoved {
		return netlink.RouteDel(end.route(tunnel))
	}
	return errors.Join(end.introduce(tunnel), netlink.RouteReplace(end.route(tunnel)))
}
