package cluster

import (
	"net/netip"
	"slices"
	"time"
)

// Domain is the cluster's DNS suffix.
const Domain = "cluster.local"

// Settings hold for the whole cluster. They live in etcd from founding on, so
// that a machine with an old seed still joins.
type Settings struct {
	VIP           netip.Addr     `json:"vip,omitzero"`
	APINames      []string       `json:"apiNames,omitempty"`
	ControlPlanes int            `json:"controlPlanes"`
	ReplaceAfter  time.Duration  `json:"replaceAfter"`
	PodCIDR       []netip.Prefix `json:"podCIDR,omitempty"`
	ServiceCIDR   []netip.Prefix `json:"serviceCIDR,omitempty"`
}

// Equal reports whether both say the same.
func (s Settings) Equal(other Settings) bool {
	return s.VIP == other.VIP && slices.Equal(s.APINames, other.APINames) &&
		s.ControlPlanes == other.ControlPlanes && s.ReplaceAfter == other.ReplaceAfter &&
		slices.Equal(s.PodCIDR, other.PodCIDR) && slices.Equal(s.ServiceCIDR, other.ServiceCIDR)
}

// Edited returns the settings with what differs between two versions of a seed
// applied. The ranges cannot change, since every pod and Service has an address from them.
func (s Settings) Edited(before, after Settings) Settings {
	if before.VIP != after.VIP {
		s.VIP = after.VIP
	}
	if !slices.Equal(before.APINames, after.APINames) {
		s.APINames = after.APINames
	}
	if before.ControlPlanes != after.ControlPlanes {
		s.ControlPlanes = after.ControlPlanes
	}
	if before.ReplaceAfter != after.ReplaceAfter {
		s.ReplaceAfter = after.ReplaceAfter
	}
	return s
}

// APIServiceAddress is the address of the Service default/kubernetes.
func (s Settings) APIServiceAddress() netip.Addr { return s.serviceAddress(1) }

// DNSAddress is the address of the cluster's DNS Service.
func (s Settings) DNSAddress() netip.Addr { return s.serviceAddress(10) }

func (s Settings) serviceAddress(n int) netip.Addr {
	if len(s.ServiceCIDR) == 0 {
		return netip.Addr{}
	}
	address := s.ServiceCIDR[0].Masked().Addr()
	for range n {
		address = address.Next()
	}
	return address
}
