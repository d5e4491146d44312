package config

import (
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/hostname"
	"github.com/nodeinit/nodeinit/pkg/internal/yamlnode"
)

// Kubernetes cuts at most 2^16 node ranges out of the pod range, and allows at most 2^20 services.
const (
	nodeRangeBits                  = 24
	minPodBits                     = nodeRangeBits - 16
	minServiceBits, maxServiceBits = 12, 27
)

var (
	specialRanges = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("127.0.0.0/8"),
		netip.MustParsePrefix("169.254.0.0/16"),
		netip.MustParsePrefix("224.0.0.0/4"),
	}
)

// IsLinkLocalOrMetadata reports whether a node must never dial address. Decode
// refuses such peers; whoever resolves a peer's name checks the answers with it.
func IsLinkLocalOrMetadata(address netip.Addr) bool {
	return hostname.IsLinkLocalOrMetadata(address)
}

func (c *Config) decodeVIP(v yamlnode.Value) error {
	text, err := v.Text()
	if err != nil {
		return err
	}
	lan, err := netip.ParsePrefix(text)
	if err == nil {
		c.VIP = lan.Addr()
	} else if c.VIP, err = netip.ParseAddr(text); err != nil {
		return v.Errorf("%q is not an address: write one such as 192.168.1.50, and put DNS names under apiNames", text)
	}
	switch {
	case !c.VIP.Is4():
		return v.Errorf("IPv6 is not supported yet: use an IPv4 address")
	case !c.VIP.IsGlobalUnicast() || IsLinkLocalOrMetadata(c.VIP) || slices.ContainsFunc(specialRanges, c.holdsVIP) || isEdgeOf(lan, c.VIP):
		return v.Errorf("no machine can hold %s: use a free address of the machines' network", text)
	}
	return nil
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
	switch {
	case err != nil:
		return p, v.Errorf("%q is not an address range: write one such as 10.42.0.0/16", text)
	case !p.Addr().Is4():
		return p, v.Errorf("IPv6 is not supported yet: use an IPv4 range")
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
	c.Subnet = subnet.Masked()
	return err
}

func (c *Config) decodePodCIDR(v yamlnode.Value) (err error) {
	c.PodCIDR, err = clusterRanges(v, minPodBits, nodeRangeBits)
	return err
}

func (c *Config) decodeServiceCIDR(v yamlnode.Value) (err error) {
	c.ServiceCIDR, err = clusterRanges(v, minServiceBits, maxServiceBits)
	return err
}

func clusterRanges(v yamlnode.Value, minBits, maxBits int) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, item := range v.List() {
		p, err := prefix(item)
		switch {
		case err != nil:
			return nil, err
		case len(ranges) > 0:
			return nil, item.Errorf("Kubernetes takes only one IPv4 range: keep one")
		case p.Bits() < minBits || p.Bits() > maxBits:
			return nil, item.Errorf("%s is too large or too small: use a size from /%d to /%d", p, minBits, maxBits)
		case p != p.Masked():
			return nil, item.Errorf("%s does not start at the beginning of its range: write %s", p, p.Masked())
		}
		ranges = append(ranges, p)
	}
	return ranges, nil
}

func (c *Config) checkRanges(given map[string]yamlnode.Value) error {
	if c.VIP.IsValid() && c.Subnet.IsValid() && (!c.holdsVIP(c.Subnet) || isEdgeOf(c.Subnet, c.VIP)) {
		return given["vip"].Errorf("%s is not a host address of subnet %s: use a free address inside it", c.VIP, c.Subnet)
	}
	type namedRange struct {
		key string
		netip.Prefix
	}
	ranges := []namedRange{{"subnet", c.Subnet}}
	for _, p := range c.PodCIDR {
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
