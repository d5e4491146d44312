package cluster

import "net/netip"

// TrustsEveryone is true of a cluster that was founded without a firewall, until a seed says which networks it trusts.
// Nobody knows who routes to its pods.
func (s Settings) TrustsEveryone() bool { return len(s.PodCIDR) > 0 && s.TrustedNetworks == nil }

// Trusting returns the settings with these trusted networks, even if they are none.
func (s Settings) Trusting(networks []netip.Prefix) Settings {
	s.TrustedNetworks = append([]netip.Prefix{}, networks...)
	return s
}
