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
	VIP           netip.Addr    `json:"vip,omitzero"`
	APINames      []string      `json:"apiNames,omitempty"`
	ControlPlanes int           `json:"controlPlanes"`
	ReplaceAfter  time.Duration `json:"replaceAfter"`
	// PodCIDR and ServiceCIDR each have an IPv4 range, and after it an IPv6 one if the cluster is dual-stack.
	PodCIDR     []netip.Prefix `json:"podCIDR,omitempty"`
	ServiceCIDR []netip.Prefix `json:"serviceCIDR,omitempty"`
	// SeccompDefault is set at founding. A cluster without it has workloads from before Pod Security and seccomp.
	SeccompDefault bool `json:"seccompDefault,omitempty"`
	// Pool has the addresses for LoadBalancer Services.
	Pool    []AddressRange  `json:"pool,omitempty"`
	Ingress IngressSettings `json:"ingress,omitzero"`
	// Disabled are some of Parts.
	Disabled []string `json:"disabled,omitempty"`
	// TrustedNetworks may route to pods and Services from outside the cluster.
	// Empty is none, and nil is unsaid: see TrustsEveryone.
	TrustedNetworks []netip.Prefix `json:"trustedNetworks,omitzero"`
}

// IngressSettings are for the proxy that serves Ingresses and Gateways.
type IngressSettings struct {
	Address netip.Addr `json:"address,omitzero"`
	ACME    ACME       `json:"acme,omitzero"`
}

// ACME is an account with a certificate authority. The zero value is none.
type ACME struct {
	Email     string `json:"email"`
	Directory string `json:"directory,omitempty"`
	CA        string `json:"ca,omitempty"`
}

// The Service by which the proxy has its address. No other gets the one of IngressSettings.
const (
	IngressNamespace = "kube-system"
	IngressService   = "nodeinit-ingress"
)

// GivesAddresses reports whether there is any for a LoadBalancer Service.
func (s Settings) GivesAddresses() bool { return len(s.Pool) > 0 || s.Ingress.Address.IsValid() }

// The parts that a cluster can go without.
const (
	CoreDNS       = "coredns"
	Flannel       = "flannel"
	Ingress       = "ingress"
	KubeProxy     = "kube-proxy"
	LoadBalancer  = "loadBalancer"
	LocalPath     = "local-path"
	Metrics       = "metrics-server"
	NetworkPolicy = "network-policy"
)

// Parts lists them.
var Parts = []string{CoreDNS, Flannel, Ingress, KubeProxy, LoadBalancer, LocalPath, Metrics, NetworkPolicy}

// Has reports whether the cluster runs a part.
func (s Settings) Has(part string) bool { return !slices.Contains(s.Disabled, part) }

// APIHost returns the lasting way to the API from outside, if there is one.
func (s Settings) APIHost() string {
	switch {
	case s.VIP.IsValid():
		return s.VIP.String()
	case len(s.APINames) > 0:
		return s.APINames[0]
	}
	return ""
}

// DualStack reports whether pods and Services have IPv6 addresses too.
func (s Settings) DualStack() bool { return len(s.PodCIDR) > 1 && len(s.ServiceCIDR) > 1 }

// AddressRange includes both ends.
type AddressRange struct {
	First netip.Addr `json:"first"`
	Last  netip.Addr `json:"last"`
}

// Contains is false for the zero address.
func (r AddressRange) Contains(address netip.Addr) bool {
	return r.First.Compare(address) <= 0 && address.Compare(r.Last) <= 0
}

func (r AddressRange) String() string {
	if r.First == r.Last {
		return r.First.String()
	}
	return r.First.String() + "-" + r.Last.String()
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
