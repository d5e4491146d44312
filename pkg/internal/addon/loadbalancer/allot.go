// Package loadbalancer gives Services of that type an address on the LAN.
//
// The leader allots the addresses and says which nodes may hold each. Who does hold one those
// nodes settle among themselves, by ARP or neighbour discovery, so an address stays and moves while the control plane is down.
package loadbalancer

import (
	"cmp"
	"fmt"
	"maps"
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

// metalLB returns one of the annotations that charts set for MetalLB, under its present name or its former.
func metalLB(service corev1.Service, name string) string {
	return cmp.Or(service.Annotations["metallb.io/"+name], service.Annotations["metallb.universe.tf/"+name])
}

// requestOf never moves a Service for MetalLB's annotation: it may be left from another cluster, while clients know the address that the Service has.
func requestOf(service corev1.Service) string {
	request := cmp.Or(service.Annotations[AddressAnnotation], service.Spec.LoadBalancerIP)
	if request == "" && len(addressesOf(service)) == 0 {
		return metalLB(service, "loadBalancerIPs")
	}
	return request
}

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
	// owners names who has each address that no Service can get.
	owners map[netip.Addr]string
	// services has those that were given each address.
	services map[netip.Addr][]corev1.Service
}

func (p pool) of(family corev1.IPFamily) []cluster.AddressRange {
	return slices.DeleteFunc(slices.Clone(p.ranges), func(r cluster.AddressRange) bool { return familyOf(r.First) != family })
}

// sharesOf leaves out a second family that the pool lacks, unless the Service insists on it.
func (p pool) sharesOf(service corev1.Service) (all []*share) {
	for _, family := range service.Spec.IPFamilies {
		all = append(all, &share{family: family})
	}
	for text := range strings.FieldsFuncSeq(requestOf(service), func(r rune) bool { return r == ',' || r == ' ' }) {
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

// obstacle says who keeps a Service from an address, and what to do. It is empty if nobody does.
func (p pool) obstacle(service corev1.Service, address netip.Addr) string {
	if owner := p.owners[address]; owner != "" && len(p.services[address]) == 0 {
		return owner + ". Ask for another, or for none."
	}
	for _, other := range p.services[address] {
		if remedy := conflict(service, other); remedy != "" {
			return fmt.Sprintf("the Service %s/%s. %s", other.Namespace, other.Name, remedy)
		}
	}
	return ""
}

func (p pool) isFree(a allotment, s *share, address netip.Addr) bool {
	return p.holds(s.family, address) && p.obstacle(a.service, address) == ""
}

func (p pool) give(a allotment, s *share, address netip.Addr) {
	s.address, p.services[address] = address, append(p.services[address], a.service)
}

// allot never takes an address from one Service for another. Those that keep theirs come first, then those
// that ask for one, then the rest, each by age. reserved are the addresses that
// the cluster has, and claimed those of which it has only a worker's word. The proxy's address need not be in the pool.
func allot(services []corev1.Service, ranges []cluster.AddressRange, ingress netip.Addr, reserved, claimed []netip.Addr) (all []allotment) {
	p := pool{ranges, map[netip.Addr]string{}, map[netip.Addr][]corev1.Service{}}
	for _, service := range services {
		switch class := service.Spec.LoadBalancerClass; {
		case class != nil && *class != Class:
			for _, address := range addressesOf(service) {
				p.owners[address] = "a Service of the class " + *class
			}
		case ingress.IsValid() && service.Namespace == cluster.IngressNamespace && service.Name == cluster.IngressService:
			own := &share{family: familyOf(ingress), request: ingress.String()}
			if !slices.Contains(reserved, ingress) {
				own.address = ingress
			}
			all = append(all, allotment{service, []*share{own}})
		case len(service.Spec.IPFamilies) == 0: // The API server gives every such Service one.
		case len(ranges) > 0 || len(service.Status.LoadBalancer.Ingress) == 0 || kube.WroteStatus(service.ObjectMeta): // Else another balancer serves it.
			all = append(all, allotment{service, p.sharesOf(service)})
		}
	}
	p.owners[ingress] = "the ingress proxy"
	for _, address := range reserved {
		p.owners[address] = "the cluster itself"
	}
	slices.SortFunc(all, func(a, b allotment) int {
		return cmp.Or(a.service.CreationTimestamp.Compare(b.service.CreationTimestamp.Time), cmp.Compare(a.service.UID, b.service.UID))
	})
	eachUnserved(all, func(a allotment, s *share) {
		for _, has := range addressesOf(a.service) {
			if !s.address.IsValid() && p.isFree(a, s, has) && cmp.Or(s.request, has.String()) == has.String() {
				p.give(a, s, has)
			}
		}
	})
	for _, address := range claimed {
		p.owners[address] = cmp.Or(p.owners[address], "a worker")
	}
	eachUnserved(all, func(a allotment, s *share) {
		var address netip.Addr
		if address, s.refusal = p.choose(a, s); s.refusal == "" {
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

func (p pool) choose(a allotment, s *share) (_ netip.Addr, refusal string) {
	const remedy = "loadBalancer.addresses in the seed, and run `nodeinit apply`."
	wanted, _ := netip.ParseAddr(s.request) // What is no address is not in the pool.
	ranges := p.of(s.family)
	switch {
	case wanted.IsValid() && familyOf(wanted) != s.family:
		return wanted, fmt.Sprintf("The address %s is %s, and this Service is not. Set its ipFamilyPolicy, which takes a dual-stack cluster.", wanted, familyOf(wanted))
	case a.service.Name == cluster.IngressService && wanted.IsValid() && p.owners[wanted] != "":
		return wanted, fmt.Sprintf("The address %s is in use by %s", wanted, p.obstacle(a.service, wanted))
	case len(ranges) == 0:
		return wanted, fmt.Sprintf("The cluster has no %s addresses for LoadBalancer Services. List free ones of the LAN under %s", s.family, remedy)
	case s.request != "" && !p.holds(s.family, wanted):
		return wanted, fmt.Sprintf("The address %q is not in the pool %v. Ask for another, or add it to %s", s.request, ranges, remedy)
	case s.request != "" && !p.isFree(a, s, wanted):
		return wanted, fmt.Sprintf("The address %s is in use by %s", wanted, p.obstacle(a.service, wanted))
	case s.request != "":
		return wanted, ""
	}
	// One that it can share goes before a new one.
	for _, address := range slices.SortedFunc(maps.Keys(p.services), netip.Addr.Compare) {
		if p.isFree(a, s, address) {
			return address, ""
		}
	}
	for _, r := range ranges {
		for address := r.First; r.Contains(address); address = address.Next() {
			if p.isFree(a, s, address) {
				return address, ""
			}
		}
	}
	return wanted, fmt.Sprintf("Every address of the pool %v is in use. Delete a Service, or add more to %s", ranges, remedy)
}
