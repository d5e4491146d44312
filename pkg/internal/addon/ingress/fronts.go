package ingress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// proxies is how many nodes stand by for an address.
	proxies = 3
	// frontLabel is on the Services and EndpointSlices of the fronts.
	frontLabel = "nodeinit.internal/ingress"
	// vipClass keeps other balancers from the Service that has the VIP.
	vipClass = "nodeinit.internal/vip"
)

// usesVIP is true of a cluster that has no other address for the first front, and has not left that to another balancer.
func usesVIP(s cluster.Settings) bool {
	hasPool := slices.ContainsFunc(s.Pool, func(r cluster.AddressRange) bool { return r.First.Is4() })
	return s.VIP.Is4() && !s.Ingress.Address.IsValid() && !hasPool && s.Has(cluster.LoadBalancer)
}

// noAddress says what to do about a front that gets none.
func noAddress(front int, s cluster.Settings) string {
	switch {
	case !s.Has(cluster.LoadBalancer):
		return fmt.Sprintf("The proxy has no address, since your load balancer has given none to the Service %s/%s.", cluster.IngressNamespace, translate.ServiceOf(front))
	case front > 0:
		return "It needs an address of its own, since an older Gateway has a listener with the same port and hostname. Give its listeners hostnames, or list a free address under loadBalancer.addresses in the seed and run `nodeinit apply`."
	}
	return "The proxy has no address. Set ingress.address in the seed to a free one of the LAN, and run `nodeinit apply`."
}

// candidate is a node that is on, and has the full token.
type candidate struct {
	id      cluster.NodeID
	name    string
	address netip.Addr
	lan     []netip.Prefix
	// runs is true if it is a proxy already, and serves if that works.
	runs, serves, votes bool
	// takesTraffic is false if the balancer would pass it over.
	takesTraffic bool
}

// chooseProxies moves none without need. The VIP may be on any voter.
func chooseProxies(all []candidate, s cluster.Settings) []candidate {
	all = slices.Clone(all)
	if usesVIP(s) {
		return slices.DeleteFunc(all, func(c candidate) bool { return !c.votes })
	}
	reaches := func(c candidate) bool {
		return cluster.AnyContains(c.lan, s.Ingress.Address) || slices.ContainsFunc(s.Pool, func(r cluster.AddressRange) bool { return cluster.AnyContains(c.lan, r.First) })
	}
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(cluster.TrueFirst(reaches(a), reaches(b)), cluster.TrueFirst(a.takesTraffic, b.takesTraffic), cluster.TrueFirst(a.runs, b.runs),
			// One that is no voter outlasts the control plane.
			cluster.TrueFirst(!a.votes, !b.votes), cmp.Compare(a.name, b.name))
	})
	all = all[:min(len(all), proxies)]
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.name, b.name) })
	return all
}

var portNames = map[bool]string{false: "http", true: "https"}

// serviceFor keeps the client's address, since traffic stays on the node that it arrives at.
func serviceFor(front int, gateway string, s cluster.Settings) *corev1.Service {
	service := &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.IngressNamespace, Name: translate.ServiceOf(front), Labels: map[string]string{frontLabel: ""}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, AllocateLoadBalancerNodePorts: new(false),
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, IPFamilyPolicy: new(corev1.IPFamilyPolicySingleStack),
			Ports: []corev1.ServicePort{
				{Name: portNames[false], Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt(routes.PortOf(front, false))},
				{Name: portNames[true], Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt(routes.PortOf(front, true))},
			},
		},
	}
	switch {
	case front > 0:
		service.Annotations = map[string]string{translate.GatewayAnnotation: gateway}
	case usesVIP(s):
		service.Spec.LoadBalancerClass = new(vipClass)
	case s.Ingress.Address.IsValid():
		service.Spec.LoadBalancerIP = s.Ingress.Address.String()
	}
	return service
}

// sliceFor goes with its Service.
func sliceFor(front int, service corev1.Service, chosen []candidate) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, Name: service.Name,
			Labels:          map[string]string{frontLabel: "", discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: "nodeinit"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}},
		},
		AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{},
	}
	for _, secure := range []bool{false, true} {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: new(portNames[secure]), Protocol: new(corev1.ProtocolTCP), Port: new(int32(routes.PortOf(front, secure)))})
	}
	for _, c := range chosen {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{c.address.String()}, NodeName: &c.name, Conditions: discoveryv1.EndpointConditions{Ready: &c.serves}})
	}
	return slice
}

// nearNetworks returns those of the cluster that are not private.
func nearNetworks(s cluster.Settings, nodes []wire.PeerStatus) []netip.Prefix {
	all := slices.Concat(s.PodCIDR, s.TrustedNetworks)
	for _, node := range nodes {
		if node.Full {
			all = append(all, node.LAN...)
		}
	}
	all = slices.DeleteFunc(all, func(p netip.Prefix) bool { return !p.Addr().Is4() || p.Addr().IsPrivate() })
	slices.SortFunc(all, netip.Prefix.Compare)
	return slices.Compact(all)
}
