//go:build linux

// Package lan is the lab's network: a router with DHCP and DNS, a bridge for
// each site, and the client host. All of it lives in namespaces of its own.
package lan

import (
	"net/netip"
	"slices"
)

// Site is one subnet behind the router. Its bridge has its name.
type Site struct {
	Name   string
	Subnet netip.Prefix
	// NAT lets connections only out of the site, and from the router's address.
	NAT bool
}

// Sites lists the subnets. The first is the LAN proper. The router forwards
// between them, but no broadcast or multicast.
var Sites = []Site{
	{Name: "lan", Subnet: netip.MustParsePrefix("10.77.0.0/24")},
	{Name: "routed", Subnet: netip.MustParsePrefix("10.77.1.0/24")},
	{Name: "edge", Subnet: netip.MustParsePrefix("10.77.2.0/24"), NAT: true},
}

// The last byte of an address says who has it. Those from 200 on are the user's.
const (
	routerHost                = 1
	clientHost                = 2
	firstMachine, lastMachine = 11, 169
	firstGuest, lastGuest     = 170, 199
)

// MaxMachines is how many machines a lab can have.
const MaxMachines = lastMachine - firstMachine + 1

// The fixed addresses of the LAN proper.
var (
	RouterAddress = Sites[0].host(routerHost)
	ClientAddress = Sites[0].host(clientHost)
)

// FindSite returns the site of that name.
func FindSite(name string) (Site, bool) {
	i := slices.IndexFunc(Sites, func(site Site) bool { return site.Name == name })
	if i < 0 {
		return Site{}, false
	}
	return Sites[i], true
}

func (s Site) host(number int) netip.Addr {
	address := s.Subnet.Addr().As4()
	address[3] = byte(number)
	return netip.AddrFrom4(address)
}

// NextAddress returns a free address for a machine. It counts on from the
// highest in use, so that an address that was just given up is not given out again.
func (s Site) NextAddress(taken []netip.Addr) (netip.Addr, bool) {
	highest := firstMachine - 1
	for _, address := range taken {
		if s.Subnet.Contains(address) {
			highest = max(highest, int(address.As4()[3]))
		}
	}
	for step := range MaxMachines {
		address := s.host(firstMachine + (highest+1-firstMachine+step)%MaxMachines)
		if !slices.Contains(taken, address) {
			return address, true
		}
	}
	return netip.Addr{}, false
}
