package translate

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func parse[T any, P interface {
	*T
	metav1.Object
}](t *testing.T, line int, name, body string) (object T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+body+"}"), &object); err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	namespace, short, namespaced := strings.Cut(name, "/")
	if !namespaced {
		namespace, short = "", name
	}
	meta := P(&object)
	meta.SetNamespace(namespace)
	meta.SetName(short)
	meta.SetUID(types.UID(fmt.Sprint(line)))
	meta.SetCreationTimestamp(metav1.NewTime(now.Add(time.Duration(line) * time.Second)))
	return object
}

// world reads a line for each object, the oldest first, as "KIND NAMESPACE/NAME FIELDS". In FIELDS, "to X" stands for a backend.
// The namespaces a and b each have the Services one and two, and the Secret cert.
func world(t *testing.T, text string) (o Objects) {
	t.Helper()
	text += `
		GatewayClass nodeinit spec: {controllerName: nodeinit.internal/ingress}
		Service kube-system/nodeinit-ingress status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}`
	for _, namespace := range []string{"a", "b"} {
		o.Secrets = append(o.Secrets, Secret{Namespace: namespace, Name: "cert"})
		text += strings.ReplaceAll(`
			Namespace NS metadata: {labels: {team: NS}}
			Service NS/one spec: {ports: [{name: web, port: 80}]}
			Service NS/two spec: {ports: [{port: 80}]}`, "NS", namespace)
	}
	for i, line := range strings.Split(text, "\n") {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		name, body, _ := strings.Cut(rest, " ")
		for _, service := range []string{"one", "two", "none"} {
			backend := map[string]string{"Ingress": "backend: {service: {name: %s, port: {number: 80}}}", "HTTPRoute": "backendRefs: [{name: %s, port: 80}]"}[kind]
			body = strings.ReplaceAll(body, "to "+service, fmt.Sprintf(backend, service))
		}
		switch kind {
		case "Ingress":
			o.Ingresses = append(o.Ingresses, KeepOfIngress(parse[networkingv1.Ingress](t, i, name, body)))
		case "IngressClass":
			o.IngressClasses = append(o.IngressClasses, parse[networkingv1.IngressClass](t, i, name, body))
		case "GatewayClass":
			o.GatewayClasses = append(o.GatewayClasses, parse[gatewayv1.GatewayClass](t, i, name, body))
		case "Gateway":
			o.Gateways = append(o.Gateways, parse[gatewayv1.Gateway](t, i, name, "spec: {gatewayClassName: nodeinit, "+body+"}"))
		case "HTTPRoute":
			o.Routes = append(o.Routes, parse[gatewayv1.HTTPRoute](t, i, name, body))
		case "ReferenceGrant":
			o.Grants = append(o.Grants, parse[gatewayv1.ReferenceGrant](t, i, name, body))
		case "Service":
			o.Services = append(o.Services, parse[corev1.Service](t, i, name, body))
		case "EndpointSlice":
			o.Slices = append(o.Slices, parse[discoveryv1.EndpointSlice](t, i, name, body))
		case "Namespace":
			o.Namespaces = append(o.Namespaces, parse[metav1.PartialObjectMetadata](t, i, name, body))
		case "":
		default:
			t.Fatalf("unknown kind %s", kind)
		}
	}
	return o
}

// answer takes "URL [HEADER=VALUE] [from=ADDRESS] [front=N]" or "certificate HOST".
func answer(table routes.Table, question string) string {
	words, front, client := strings.Fields(question), 0, netip.MustParseAddr("192.0.2.9")
	if words[0] == "certificate" {
		return table.Fronts[0].CertificateFor(words[1])
	}
	r := httptest.NewRequest(http.MethodGet, words[0], nil)
	if r.URL.Scheme == "https" {
		r.TLS = new(tls.ConnectionState)
	}
	for _, word := range words[1:] {
		switch name, value, _ := strings.Cut(word, "="); name {
		case "from":
			client = netip.MustParseAddr(value)
		case "front":
			front = int(value[0] - '0')
		default:
			r.Header.Add(name, value)
		}
	}
	if table.Fronts[front] == nil {
		return "nobody"
	}
	switch rule := table.Fronts[front].Find(r); {
	case rule == nil:
		return "404"
	case !table.Admits(rule, r.Host, client):
		return "denied"
	case rule.Status != 0:
		return fmt.Sprint(rule.Status)
	case rule.ToHTTPS && r.TLS == nil:
		return "to https"
	case rule.Redirect != nil:
		return rule.Redirect.Location(r, rule.Path)
	default:
		b := rule.Choose(func(int) int { return 0 })
		said := strings.TrimSuffix(b.Endpoints, ":80") + " " + string(b.Protocol)
		if rule.Rewrite != nil {
			rule.Rewrite.Apply(r.URL, rule.Path)
			said += r.URL.EscapedPath()
		}
		return strings.TrimSpace(said)
	}
}

type scenario struct {
	objects string
	answers map[string]string
	// said has each event, and each condition that is bad, as "NAME REASON".
	said string
}

func run(t *testing.T, scenarios map[string]scenario) {
	for name, s := range scenarios {
		t.Run(name, func(t *testing.T) {
			result := Translate(world(t, s.objects), now)
			result.Table.Near = []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
			for question, want := range s.answers {
				if got := answer(result.Table, question); got != want {
					t.Errorf("%s: got %q, want %q", question, got, want)
				}
			}
			var said []string
			for _, w := range result.Warnings {
				said = append(said, w.About.Name+" "+w.Reason)
			}
			for _, status := range result.Statuses {
				type conditions struct{ Conditions []metav1.Condition }
				var all struct {
					conditions
					Listeners, Parents []conditions
				}
				if err := json.Unmarshal(status.JSON, &all); err != nil {
					t.Fatal(err)
				}
				for _, part := range append(append(all.Listeners, all.Parents...), all.conditions) {
					for _, c := range part.Conditions {
						if c.Status == metav1.ConditionFalse || c.Type == "PartiallyInvalid" {
							said = append(said, status.Name+" "+c.Reason)
						}
					}
				}
			}
			if got := strings.Join(said, ", "); got != s.said {
				t.Errorf("it says %q, want %q", got, s.said)
			}
		})
	}
}
