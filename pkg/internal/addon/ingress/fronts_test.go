package ingress

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

var (
	withVIP     = cluster.Settings{VIP: netip.MustParseAddr("192.0.2.50")}
	withAddress = cluster.Settings{VIP: withVIP.VIP, Ingress: cluster.IngressSettings{Address: netip.MustParseAddr("192.0.2.60")}}
)

func TestWhichNodesAreProxies(t *testing.T) {
	choose := func(nodes string, s cluster.Settings) (chosen string) {
		var all []candidate
		for node := range strings.FieldsSeq(nodes) {
			c := candidate{name: node[:1], votes: strings.Contains(node, "voter"), runs: strings.Contains(node, "runs"), takesTraffic: !strings.Contains(node, "cordoned")}
			if !strings.Contains(node, "far") {
				c.lan = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
			}
			all = append(all, c)
		}
		for _, c := range chooseProxies(all, s) {
			chosen += c.name
		}
		return chosen
	}
	for nodes, want := range map[string]string{
		"a-voter b-voter c-voter d e":                 "ade",
		"a-voter-runs b-voter-runs c-voter-runs d":    "abc",
		"a-runs-cordoned b-runs c-runs d-voter":       "bcd",
		"a-far-runs b-cordoned c-cordoned d-cordoned": "bcd",
	} {
		if got := choose(nodes, withAddress); got != want {
			t.Errorf("%s: got %s", nodes, got)
		}
	}
	if got := choose("a-voter-cordoned b c-voter", withVIP); got != "ac" {
		t.Errorf("with the VIP: got %s", got)
	}
}

func TestAFrontSettlesAndChangesItsAddress(t *testing.T) {
	var s snapshot
	chosen := []candidate{{name: "a", address: netip.MustParseAddr("192.0.2.1"), serves: true}}
	step := func(settings cluster.Settings, want string) {
		t.Helper()
		f := frontsOf(s, map[int]string{0: ""}, settings, chosen)
		var did []string
		if len(f.kept) == 0 {
			s.Services, did = nil, append(did, "delete")
		}
		for _, object := range f.due {
			switch object := object.(type) {
			case *corev1.Service:
				object.UID = "1"
				s.Services, did = []corev1.Service{*object}, append(did, "service"+object.Spec.LoadBalancerIP)
			case *discoveryv1.EndpointSlice:
				s.Slices, did = []discoveryv1.EndpointSlice{*object}, append(did, "slice")
			}
		}
		if f.holder != nil {
			s.Services[0].Status.LoadBalancer.Ingress, did = []corev1.LoadBalancerIngress{{IP: f.vip.String()}}, append(did, f.vip.String())
		}
		if got := strings.Join(did, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	step(withVIP, "service")
	step(withVIP, "slice 192.0.2.50")
	step(withVIP, "")
	chosen[0].serves = false
	step(withVIP, "slice")
	step(withAddress, "delete")
	step(withAddress, "service192.0.2.60")
	step(withAddress, "")
}

func TestDefinitionsAreOursOnlyWhileTheUserHasNone(t *testing.T) {
	definition := func(version string, managers ...string) *unstructured.Unstructured {
		object := new(unstructured.Unstructured)
		object.SetAnnotations(map[string]string{consts.BundleVersionAnnotation: version})
		fields := []metav1.ManagedFieldsEntry{{Manager: "kube-apiserver", Subresource: "status"}}
		for _, manager := range managers {
			fields = append(fields, metav1.ManagedFieldsEntry{Manager: manager})
		}
		object.SetManagedFields(fields)
		return object
	}
	for has, want := range map[*unstructured.Unstructured]string{
		nil: "[a b]", definition("v1.0.0", "nodeinit"): "[a b]", definition(consts.BundleVersion, "nodeinit"): "[b]", definition("v9.0.0", "nodeinit"): "[b]",
		definition("v1.0.0", "helm"): "[]", definition("v1.0.0", "nodeinit", "kubectl"): "[]",
	} {
		if got := fmt.Sprint(dueDefinitions([]string{"a", "b"}, map[string]*unstructured.Unstructured{"a": has})); got != want {
			t.Errorf("%v: got %s", has, got)
		}
	}
}

func TestAFieldNamedDescriptionStays(t *testing.T) {
	type object = map[string]any
	schema := object{"versions": []any{object{"description": "text", "properties": object{"description": object{"description": "text", "type": "string"}}}}}
	if dropDescriptions(schema); fmt.Sprint(schema) != "map[versions:[map[properties:map[description:map[type:string]]]]]" {
		t.Error(schema)
	}
}
