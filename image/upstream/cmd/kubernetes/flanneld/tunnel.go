package flanneld

import (
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// tunnelEnd is how one range of a node's pods is reached by VXLAN.
type tunnelEnd struct {
	pods    netip.Prefix
	address net.IP
	mac     net.HardwareAddr
}

// introduce tells the kernel where the end is, and that it has the first address of its range.
func (e tunnelEnd) introduce(tunnel netlink.Link) error {
	index := tunnel.Attrs().Index
	return errors.Join(
		netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, IP: e.address, HardwareAddr: e.mac}),
		netlink.NeighSet(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: e.pods.Addr().AsSlice(), HardwareAddr: e.mac}),
	)
}

func (e tunnelEnd) route(tunnel netlink.Link) *netlink.Route {
	return &netlink.Route{LinkIndex: tunnel.Attrs().Index, Dst: toIPNet(e.pods), Gw: e.pods.Addr().AsSlice(), Flags: unix.RTNH_F_ONLINK}
}

func toIPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
