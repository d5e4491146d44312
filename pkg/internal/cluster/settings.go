package cluster

import (
	"net/netip"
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
