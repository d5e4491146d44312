package config

import (
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/hostname"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// sizes are the prefix lengths that a range may have, by the length of its addresses.
type sizes map[int]struct{ min, max int }

var (
	// Kubernetes cuts at most 2^16 ranges for nodes out of the pod range, each of the greatest length.
	podSizes     = sizes{32: {8, 24}, 128: {48, 64}}
	serviceSizes = sizes{32: {12, 27}, 128: {64, 123}}

	specialRanges = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("127.0.0.0/8"),
		netip.MustParsePrefix("169.254.0.0/16"),
		netip.MustParsePrefix("224.0.0.0/4"),
		cluster.EdgeRange,
		netip.MustParsePrefix("::/8"),
		netip.MustParsePrefix("fe80::/10"),
		netip.MustParsePrefix("ff00::/8"),
	}
)

// IsLinkLocalOrMetadata reports whether a node must never dial address. Decode
// refuses such peers; whoever resolves a peer's name checks the answers with it.
func IsLinkLocalOrMetadata(address netip.Addr) bool {
	return hostname.IsLinkLocalOrMetadata(address)
}

func (c *Config) decodeVIP(v yamlnode.Value) (err error) {
	c.VIP, err = floatingAddress(v)
	return err
}

// floatingAddress reads one that moves between machines. A network's length after it is dropped.
func floatingAddress(v yamlnode.Value) (address netip.Addr, _ error) {
	text, err := v.Text()
	if err != nil {
		return address, err
	}
	lan, err := netip.ParsePrefix(text)
	if err == nil {
		address = lan.Addr()
	} else if address, err = netip.ParseAddr(text); err != nil {
		return address, v.Errorf("%q is not an address: write one such as 192.168.1.50, and put the API's DNS names under apiNames", text)
	}
	if !canBeHeld(address) || isEdgeOf(lan, address) {
		return address, v.Errorf("no machine can hold %s: use a free address of the machines' network", text)
	}
	return address, nil
}

func canBeHeld(address netip.Addr) bool {
	return address.IsGlobalUnicast() && address.Zone() == "" && !IsLinkLocalOrMetadata(address) && !cluster.AnyContains(specialRanges, address)
}

func (c *Config) holdsVIP(p netip.Prefix) bool { return p.Contains(c.VIP) }

// isEdgeOf reports whether address is the network or broadcast address of lan.
func isEdgeOf(lan netip.Prefix, address netip.Addr) bool {
	return lan.Contains(address) && lan.Bits() < 31 && (!lan.Contains(address.Prev()) || !lan.Contains(address.Next()))
}

func (c *Config) decodeAPINames(v yamlnode.Value) (err error) {
	c.APINames, err = hostname.ReadAll(v.List())
	return err
}

func (c *Config) decodePeers(v yamlnode.Value) (err error) {
	c.Peers, err = hostname.ReadAll(v.List())
	return err
}

func prefix(v yamlnode.Value) (netip.Prefix, error) {
	text, err := v.Text()
	if err != nil {
		return netip.Prefix{}, err
	}
	p, err := netip.ParsePrefix(text)
	if err != nil {
		return p, v.Errorf("%q is not an address range: write one such as 10.42.0.0/16", text)
	}
	for _, special := range specialRanges {
		if p.Overlaps(special) {
			return p, v.Errorf("%s overlaps the reserved range %s: use a private range", p, special)
		}
	}
	return p, nil
}

func (c *Config) decodeSubnet(v yamlnode.Value) error {
	subnet, err := prefix(v)
	if c.Subnet = subnet.Masked(); err == nil && subnet.Addr().Is6() {
		return v.Errorf("%s is an IPv6 range, and the machines find each other by IPv4: name their IPv4 network", subnet)
	}
	return err
}

func (c *Config) decodeTrustedNetworks(v yamlnode.Value) error {
	c.TrustedNetworks = []netip.Prefix{} // An empty list closes a cluster from before the firewall.
	for _, item := range v.List() {
		text, err := item.Text()
		if err != nil {
			return err
		}
		switch p, err := netip.ParsePrefix(text); {
		case err != nil || p.Addr().Is4In6():
			return item.Errorf("%q is not an address range: write one such as 192.168.1.0/24, or 192.168.1.7/32 for one machine", text)
		case p != p.Masked():
			return item.Errorf("%s does not start at the beginning of its range: write %s, or %s/%d for one machine", p, p.Masked(), p.Addr(), p.Addr().BitLen())
		case !slices.Contains(c.TrustedNetworks, p):
			c.TrustedNetworks = append(c.TrustedNetworks, p)
		}
	}
	return nil
}

func (c *Config) decodePodCIDR(v yamlnode.Value) (err error) {
	c.PodCIDR, err = clusterRanges(v, podSizes)
	return err
}

func (c *Config) decodeServiceCIDR(v yamlnode.Value) (err error) {
	c.ServiceCIDR, err = clusterRanges(v, serviceSizes)
	return err
}

// clusterRanges puts the IPv4 range first.
func clusterRanges(v yamlnode.Value, allowed sizes) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, item := range v.List() {
		p, err := prefix(item)
		switch size := allowed[p.Addr().BitLen()]; {
		case err != nil:
			return nil, err
		case slices.ContainsFunc(ranges, func(earlier netip.Prefix) bool { return isIPv6(earlier) == isIPv6(p) }):
			return nil, item.Errorf("Kubernetes takes only one IPv4 range and one IPv6 range: keep one of each")
		case p.Bits() < size.min || p.Bits() > size.max:
			return nil, item.Errorf("%s is too large or too small: use a size from /%d to /%d", p, size.min, size.max)
		case p != p.Masked():
			return nil, item.Errorf("%s does not start at the beginning of its range: write %s", p, p.Masked())
		}
		ranges = append(ranges, p)
	}
	slices.SortFunc(ranges, netip.Prefix.Compare)
	return ranges, nil
}

func isIPv6(p netip.Prefix) bool { return p.Addr().Is6() }

func (c *Config) checkRanges(given map[string]yamlnode.Value) error {
	switch pods, services := slices.ContainsFunc(c.PodCIDR, isIPv6), slices.ContainsFunc(c.ServiceCIDR, isIPv6); {
	case pods && !services:
		return given["podCIDR"].Errorf("pods have an IPv6 range and Services have none: add one such as fd00:96::/112 to serviceCIDR")
	case services && !pods:
		return given["serviceCIDR"].Errorf("Services have an IPv6 range and pods have none: add one such as fd00:244::/56 to podCIDR")
	}
	if c.VIP.Is4() && c.Subnet.IsValid() && (!c.holdsVIP(c.Subnet) || isEdgeOf(c.Subnet, c.VIP)) {
		return given["vip"].Errorf("%s is not a host address of subnet %s: use a free address inside it", c.VIP, c.Subnet)
	}
	type namedRange struct {
		key string
		netip.Prefix
	}
	ranges := []namedRange{{"subnet", c.Subnet}}
	for _, p := range c.PodCIDR {
		nodeRangeBits := podSizes[p.Addr().BitLen()].max
		if room := 1 << (nodeRangeBits - p.Bits()); room < c.InitialNodes {
			return given["podCIDR"].Errorf("each node takes a /%d, so %s has room for %d of the %d initial nodes: use a larger range", nodeRangeBits, p, room, c.InitialNodes)
		}
		ranges = append(ranges, namedRange{"podCIDR", p})
	}
	for _, p := range c.ServiceCIDR {
		ranges = append(ranges, namedRange{"serviceCIDR", p})
	}
	for i, r := range ranges {
		for _, earlier := range ranges[:i] {
			if r.Overlaps(earlier.Prefix) {
				return given[r.key].Errorf("%s overlaps %s %s: choose ranges that are apart", r.Prefix, earlier.key, earlier.Prefix)
			}
		}
		if r.key != "subnet" && c.holdsVIP(r.Prefix) {
			return given[r.key].Errorf("%s holds the vip %s: choose a range outside the machines' network", r.Prefix, c.VIP)
		}
	}
	return nil
}
