package loadbalancer

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

func host(last string) netip.Addr { return netip.MustParseAddr("10.0.0." + last) }

// service takes "NAME [has=N] [wants=N] [class=C] [stack=POLICY] [asks=TEXT] [by=MANAGER] [port=PROTOCOL/N] [local=APP] [ANNOTATION=TEXT]". Names stand for age.
func service(text string) (s corev1.Service) {
	words := strings.Fields(text)
	s.Namespace, s.Name, s.UID = "ns", words[0], types.UID(words[0])
	s.Spec.IPFamilies, s.Annotations = []corev1.IPFamily{corev1.IPv4Protocol}, map[string]string{}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "has":
			s.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: host(value).String()}}
		case "wants":
			s.Spec.LoadBalancerIP = "10.0.0." + value
		case "stack":
			s.Spec.IPFamilies, s.Spec.IPFamilyPolicy = append(s.Spec.IPFamilies, corev1.IPv6Protocol), new(corev1.IPFamilyPolicy(value+"DualStack"))
		case "asks":
			s.Annotations[AddressAnnotation] = strings.ReplaceAll(value, "+", ", ")
		case "by":
			s.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: value, Subresource: "status"}}
		case "class":
			s.Spec.LoadBalancerClass = &value
		case "port":
			protocol, number, _ := strings.Cut(value, "/")
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Protocol: corev1.Protocol(protocol), Port: intstr.Parse(number).IntVal})
		case "local":
			s.Spec.ExternalTrafficPolicy, s.Spec.Selector = corev1.ServiceExternalTrafficPolicyLocal, map[string]string{"app": value}
		default:
			s.Annotations[key] = value
		}
	}
	return s
}

func expectShares(t *testing.T, services string, ranges []cluster.AddressRange, want ...string) {
	t.Helper()
	var given []corev1.Service
	for text := range strings.SplitSeq(services, ",") {
		given = append(given, service(text))
	}
	var got []string
	for _, a := range allot(given, ranges, host("99"), []netip.Addr{{}, host("2")}, []netip.Addr{host("4")}) {
		for _, s := range a.shares {
			got = append(got, a.service.Name+" "+cmp.Or(s.refusal, s.address.String()))
		}
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("%s: got %q, want %q", services, got, want)
	}
}

func TestAllotBothFamilies(t *testing.T) {
	ipv4 := []cluster.AddressRange{{First: host("10"), Last: host("11")}}
	expectShares(t, "a stack=Prefer, b stack=Require", ipv4, "a 10.0.0.10", "b 10.0.0.11", "b The cluster has no IPv6 addresses")
	both := append([]cluster.AddressRange{{First: netip.MustParseAddr("fd00::"), Last: netip.MustParseAddr("fd00::2")}}, ipv4...)
	expectShares(t, "a stack=Prefer, b stack=Prefer asks=FD00:0::1+10.0.0.10", both, "a 10.0.0.11", "a fd00::2", "b 10.0.0.10", "b fd00::1")
	expectShares(t, "a stack=Prefer has=11", both, "a 10.0.0.11", "a fd00::1")
	expectShares(t, "a asks=fd00::1", both, "a The address fd00::1 is IPv6, and this Service is not")
}

func TestAllot(t *testing.T) {
	ranges := []cluster.AddressRange{{First: host("0"), Last: host("4")}, {First: host("255"), Last: host("255")}}
	for services, want := range map[string][]string{
		"b, a, c":                       {"a 10.0.0.1", "b 10.0.0.3", "c Every address"},
		"a, b has=1":                    {"a 10.0.0.3", "b 10.0.0.1"},
		"a, b wants=1":                  {"a 10.0.0.3", "b 10.0.0.1"},
		"a wants=1, b has=1":            {"a The address 10.0.0.1 is in use by the Service ns/b", "b 10.0.0.1"},
		"a has=1, b has=1":              {"a 10.0.0.1", "b 10.0.0.3"},
		"a has=1 wants=3, b has=9":      {"a 10.0.0.3", "b 10.0.0.1"},
		"a wants=9, b wants=x":          {`a The address "10.0.0.9" is not in the pool`, `b The address "10.0.0.x" is not`},
		"a has=4":                       {"a 10.0.0.4"},
		"a wants=2":                     {"a The address 10.0.0.2 is in use by the cluster itself"},
		"a class=other has=1, b":        {"b 10.0.0.3"},
		"a class=nodeinit.internal/lan": {"a 10.0.0.1"},
	} {
		expectShares(t, services, ranges, want...)
	}
	expectShares(t, "served has=1, pending, stranded has=3 by=nodeinit", nil, "pending The cluster has no IPv4 addresses", "stranded The cluster has no")
}

func TestLine(t *testing.T) {
	lan, far := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}, []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}
	nodes := []candidate{{"1", "a", lan, false}, {"2", "b", lan, false}, {"3", "cordoned", lan, true}, {"4", "far", far, false}}
	line := func(address netip.Addr, services ...string) (names string) {
		holders := map[netip.Addr][]candidate{}
		for _, serving := range services {
			narrow(holders, address, nodes, func(name string) bool { return serving == "" || serving == name })
		}
		for _, n := range lineFor(address, holders[address]) {
			names += n.name
		}
		return names
	}
	seen := map[string]bool{}
	for address := host("1"); address != host("30"); address = address.Next() {
		seen[line(address, "")] = true
	}
	if len(seen) != 2 || !seen["ab"] || !seen["ba"] {
		t.Errorf("the lines are %v", seen)
	}
	for serving, want := range map[string]string{"b": "b", "cordoned": "cordoned", "far": ""} {
		// The other Services on that address take any node.
		if got := line(host("1"), "", serving, ""); got != want {
			t.Errorf("with pods only on %s, the line is %q", serving, got)
		}
	}
}

func TestOnlyTheProxyGetsItsAddress(t *testing.T) {
	expectShares(t, "a wants=99, b", []cluster.AddressRange{{First: host("99"), Last: host("100")}}, "a The address 10.0.0.99 is in use by the ingress proxy", "b 10.0.0.100")
	proxy := service(cluster.IngressService + " has=7")
	proxy.Namespace = cluster.IngressNamespace
	all := allot([]corev1.Service{proxy, service("foreign has=8")}, nil, host("99"), nil, nil)
	if len(all) != 1 || !slices.Equal(all[0].addresses(), []netip.Addr{host("99")}) {
		t.Errorf("without a pool, the allotments are %+v", all)
	}
	if got := allot([]corev1.Service{proxy}, nil, host("2"), []netip.Addr{host("2")}, nil)[0].shares[0]; got.address.IsValid() || !strings.Contains(got.refusal, "the cluster itself") {
		t.Errorf("with a node's address, it gets %+v", got)
	}
	if got := allot([]corev1.Service{proxy}, []cluster.AddressRange{{First: host("9"), Last: host("9")}}, netip.Addr{}, nil, nil)[0].shares[0]; got.address != host("9") {
		t.Errorf("with only a pool, it gets %+v", got)
	}
}
