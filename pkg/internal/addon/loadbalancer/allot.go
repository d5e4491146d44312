// Package loadbalancer gives Services of that type an address on the LAN.
//
// The leader allots the addresses and says which nodes may hold each. Who does hold one those
// nodes settle among themselves, by ARP or neighbour discovery, so an address stays and moves while the control plane is down.
package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// Class is served beside Services that name none.
	Class = "nodeinit.internal/lan"
	// AddressAnnotation asks for an address as spec.loadBalancerIP does, or for one of each family with a comma between.
	AddressAnnotation = "nodeinit.internal/address"
)

// allotment is what one Service is to have.
type allotment struct {
	service corev1.Service
	shares  []*share
}

// share is that of one IP family: an address, or else a reason.
type share struct {
	family  corev1.IPFamily
	request string
	address netip.Addr
	refusal string
}

func (a allotment) addresses() (all []netip.Addr) {
	for _, s := range a.shares {
		if s.address.IsValid() {
			all = append(all, s.address)
		}
	}
	return all
}

func addressesOf(service corev1.Service) (all []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil { // It may be a name.
			all = append(all, address)
		}
	}
	return all
}

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is6() {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

type pool struct {
	ranges []cluster.AddressRange
	// users names who has each address that is taken.
	users map[netip.Addr]string
}

func (p pool) of(family corev1.IPFamily) []cluster.AddressRange {
	return slices.DeleteFunc(slices.Clone(p.ranges), func(r cluster.AddressRange) bool { return familyOf(r.First) != family })
}

// sharesOf leaves out a second family that the pool lacks, unless the Service insists on it.
func (p pool) sharesOf(service corev1.Service) (all []*share) {
	for _, family := range service.Spec.IPFamilies {
		all = append(all, &share{family: family})
	}
	for text := range strings.FieldsFuncSeq(cmp.Or(service.Annotations[AddressAnnotation], service.Spec.LoadBalancerIP), func(r rune) bool { return r == ',' || r == ' ' }) {
		wanted, err := netip.ParseAddr(text)
		if err == nil {
			text = wanted.String()
		}
		// What fits no family is refused by the first.
		all[max(0, slices.IndexFunc(all, func(s *share) bool { return s.family == familyOf(wanted) }))].request = text
	}
	policy := service.Spec.IPFamilyPolicy
	if len(all) > 1 && all[1].request == "" && len(p.of(all[1].family)) == 0 && (policy == nil || *policy != corev1.IPFamilyPolicyRequireDualStack) {
		return all[:1]
	}
	return all
}

// holds leaves out the usual addresses of a network and its broadcasts, which a range such as a /24 takes in.
func (p pool) holds(family corev1.IPFamily, address netip.Addr) bool {
	last := address.As16()[15]
	return slices.ContainsFunc(p.of(family), func(r cluster.AddressRange) bool { return r.Contains(address) }) &&
		(address.Is4() && last%255 != 0 || address.Is6() && netip.PrefixFrom(address, 64).Masked().Addr() != address)
}

func (p pool) isFree(family corev1.IPFamily, address netip.Addr) bool {
	return p.holds(family, address) && p.users[address] == ""
}

func (p pool) give(a allotment, s *share, address netip.Addr) {
	s.address, p.users[address] = address, "the Service "+a.service.Namespace+"/"+a.service.Name
}

// allot never takes an address from one Service for another. Those that keep theirs come first, then those
// that ask for one, then the rest, each by age. reserved are the addresses that
// the cluster has, and claimed those of which it has only a worker's word.
func allot(services []corev1.Service, ranges []cluster.AddressRange, reserved, claimed []netip.Addr) (all []allotment) {
	p := pool{ranges, map[netip.Addr]string{}}
	for _, service := range services {
		switch class := service.Spec.LoadBalancerClass; {
		case class != nil && *class != Class:
			for _, address := range addressesOf(service) {
				p.users[address] = "a Service of the class " + *class
			}
		case len(service.Spec.IPFamilies) == 0: // The API server gives every such Service one.
		case len(ranges) > 0 || len(service.Status.LoadBalancer.Ingress) == 0 || kube.GaveAddress(service): // Else another balancer serves it.
			all = append(all, allotment{service, p.sharesOf(service)})
		}
	}
	for _, address := range reserved {
		p.users[address] = "the cluster itself"
	}
	slices.SortFunc(all, func(a, b allotment) int {
		return cmp.Or(a.service.CreationTimestamp.Compare(b.service.CreationTimestamp.Time), cmp.Compare(a.service.UID, b.service.UID))
	})
	eachUnserved(all, func(a allotment, s *share) {
		for _, has := range addressesOf(a.service) {
			if !s.address.IsValid() && p.isFree(s.family, has) && cmp.Or(s.request, has.String()) == has.String() {
				p.give(a, s, has)
			}
		}
	})
	for _, address := range claimed {
		p.users[address] = cmp.Or(p.users[address], "a worker")
	}
	eachUnserved(all, func(a allotment, s *share) {
		var address netip.Addr
		if address, s.refusal = p.choose(s); s.refusal == "" {
			p.give(a, s, address)
		}
	})
	return all
}

// eachUnserved visits the shares without an address, those that ask for one first.
func eachUnserved(all []allotment, visit func(allotment, *share)) {
	for _, asking := range []bool{true, false} {
		for _, a := range all {
			for _, s := range a.shares {
				if !s.address.IsValid() && asking == (s.request != "") {
					visit(a, s)
				}
			}
		}
	}
}

func (p pool) choose(s *share) (_ netip.Addr, refusal string) {
	const remedy = "loadBalancer.addresses in the seed of a control-plane machine, and reboot it."
	wanted, _ := netip.ParseAddr(s.request) // What is no address is not in the pool.
	ranges := p.of(s.family)
	switch {
	case wanted.IsValid() && familyOf(wanted) != s.family:
		return wanted, fmt.Sprintf("The address %s is %s, and this Service is not. Set its ipFamilyPolicy, which takes a dual-stack cluster.", wanted, familyOf(wanted))
	case len(ranges) == 0:
		return wanted, fmt.Sprintf("The cluster has no %s addresses for LoadBalancer Services. List free ones of the LAN under %s", s.family, remedy)
	case s.request != "" && !p.holds(s.family, wanted):
		return wanted, fmt.Sprintf("The address %q is not in the pool %v. Ask for another, or add it to %s", s.request, ranges, remedy)
	case s.request != "" && !p.isFree(s.family, wanted):
		return wanted, fmt.Sprintf("The address %s is in use by %s. Ask for another, or for none.", wanted, p.users[wanted])
	case s.request != "":
		return wanted, ""
	}
	for _, r := range ranges {
		for address := r.First; r.Contains(address); address = address.Next() {
			if p.isFree(s.family, address) {
				return address, ""
			}
		}
	}
	return wanted, fmt.Sprintf("Every address of the pool %v is in use. Delete a Service, or add more to %s", ranges, remedy)
}
