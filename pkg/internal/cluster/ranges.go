package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// The default ranges, each followed by where it goes if a machine's networks are in the way.
var (
	podRanges     = prefixes("10.244.0.0/16", "172.28.0.0/16", "100.80.0.0/16", "198.18.0.0/16")
	serviceRanges = prefixes("10.96.0.0/16", "172.29.0.0/16", "100.81.0.0/16", "198.19.0.0/16")
)

// EdgeRange has an address for each edge node, since their own may be the same at two sites. It is reserved, and so on no network.
var EdgeRange = netip.MustParsePrefix("241.0.0.0/16")

// WithDefaultRanges fills in the IPv4 ranges that a seed left out, clear of the given networks.
func (s Settings) WithDefaultRanges(networks []netip.Prefix) Settings {
	taken := slices.Concat(networks, s.PodCIDR, s.ServiceCIDR)
	if s.VIP.IsValid() {
		taken = append(taken, netip.PrefixFrom(s.VIP, s.VIP.BitLen()))
	}
	s.PodCIDR, s.ServiceCIDR = withIPv4(s.PodCIDR, firstFree(podRanges, taken)), withIPv4(s.ServiceCIDR, firstFree(serviceRanges, taken))
	return s
}

func withIPv4(given []netip.Prefix, fallback netip.Prefix) []netip.Prefix {
	if len(given) > 0 && given[0].Addr().Is4() {
		return given
	}
	return append([]netip.Prefix{fallback}, given...)
}

// AnyContains reports whether the address is in one of the networks.
func AnyContains(networks []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(address) })
}

// CheckRanges fails if pods or Services would shadow one of the given networks.
func (s Settings) CheckRanges(networks []netip.Prefix) error {
	for _, network := range networks {
		if i := slices.IndexFunc(s.PodCIDR, network.Overlaps); i >= 0 {
			return fmt.Errorf("podCIDR %s overlaps this machine's network %s", s.PodCIDR[i], network.Masked())
		}
		if i := slices.IndexFunc(s.ServiceCIDR, network.Overlaps); i >= 0 {
			return fmt.Errorf("serviceCIDR %s overlaps this machine's network %s", s.ServiceCIDR[i], network.Masked())
		}
	}
	return nil
}

// firstFree falls back on the first candidate, which CheckRanges then refuses by name.
func firstFree(candidates, taken []netip.Prefix) netip.Prefix {
	for _, candidate := range candidates {
		if !slices.ContainsFunc(taken, candidate.Overlaps) {
			return candidate
		}
	}
	return candidates[0]
}

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

// ChangedRange returns the key by which a seed asks for other ranges than the cluster has, if it does, and the cluster's.
func (s Settings) ChangedRange(pods, services []netip.Prefix) (key, has string) {
	differs := func(asked, has []netip.Prefix) bool {
		lacksIPv6 := len(has) > 1 && len(asked) == 1 && asked[0].Addr().Is4()
		return len(has) > 0 && (lacksIPv6 || slices.ContainsFunc(asked, func(p netip.Prefix) bool { return !slices.Contains(has, p) }))
	}
	switch {
	case differs(pods, s.PodCIDR):
		return "podCIDR", strings.Trim(fmt.Sprint(s.PodCIDR), "[]")
	case differs(services, s.ServiceCIDR):
		return "serviceCIDR", strings.Trim(fmt.Sprint(s.ServiceCIDR), "[]")
	}
	return "", ""
}
