package translate

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	web    = "{name: web, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}"
	shared = "Gateway a/g listeners: [" + web + "]\n"
	onG    = "parentRefs: [{name: g, namespace: a}]"
)

func TestGateway(t *testing.T) {
	run(t, map[string]scenario{
		"precedence": {
			shared + `HTTPRoute a/r spec: {` + onG + `, rules: [{to one}, {matches: [{headers: [{name: v, value: "2"}]}, {path: {value: /two}}, {queryParams: [{name: q, value: "1"}]}], to two}]}
			HTTPRoute b/s spec: {` + onG + `, rules: [{matches: [{path: {type: Exact, value: /two}}], to one}]}`,
			answers{"http://x/": "a/one", "http://x/ V=2": "a/two", "http://x/?q=1": "a/two", "http://x/two/": "a/two", "http://x/two": "b/one", "https://x/": "404"}, "",
		},
		"hostnames": {
			`Gateway a/g listeners: [{name: l, protocol: HTTP, port: 80, hostname: "*.example.net"}]
			HTTPRoute a/r spec: {` + onG + `, hostnames: [x.example.net, x.example.org], rules: [{matches: [{path: {value: /x}}], to one}]}
			HTTPRoute a/wide spec: {` + onG + `, rules: [{to two}]}
			HTTPRoute a/out spec: {` + onG + `, hostnames: [example.net], rules: [{to one}]}
			HTTPRoute b/stranger spec: {` + onG + `, rules: [{to one}]}
			HTTPRoute a/lost spec: {parentRefs: [{name: g, sectionName: other}], rules: [{to one}]}`,
			answers{"http://x.example.net/x": "a/one", "http://x.example.net/": "a/two", "http://z.y.example.net/": "a/two", "http://x.example.org/x": "404"},
			"out NoMatchingListenerHostname, stranger NotAllowedByListeners, lost NoMatchingParent",
		},
		"a host is its first namespace's, unless a listener names it": {
			`Gateway a/g listeners: [` + web + `, {name: shop, protocol: HTTP, port: 80, hostname: shop.local, allowedRoutes: {namespaces: {from: Selector, selector: {matchExpressions: [{key: team, operator: Exists}]}}}}]
			Ingress a/i spec: {` + site("x.local") + `}
			HTTPRoute b/thief spec: {` + onG + `, hostnames: [x.local], rules: [{matches: [{path: {value: /login}}], to one}]}
			HTTPRoute b/cart spec: {parentRefs: [{name: g, namespace: a, sectionName: shop}], rules: [{matches: [{path: {value: /cart}}], to one}]}
			HTTPRoute a/shop spec: {parentRefs: [{name: g, sectionName: shop}], rules: [{to two}]}`,
			answers{"http://x.local/login": "a/one", "http://shop.local/cart": "b/one", "http://shop.local/": "a/two"}, "thief HostTaken, thief HostTaken",
		},
		"the owner's redirect is for every host": {
			`Gateway a/g listeners: [` + web + `, {name: tls, protocol: HTTPS, port: 443, hostname: "*.example.net", tls: {certificateRefs: [{name: cert}]}, allowedRoutes: {namespaces: {from: All}}}]
			HTTPRoute a/up spec: {parentRefs: [{name: g, sectionName: web}], hostnames: ["*.example.net"], rules: [{filters: [{type: RequestRedirect, requestRedirect: {scheme: https}}]}]}
			HTTPRoute b/r spec: {parentRefs: [{name: g, namespace: a, sectionName: tls}], hostnames: [x.example.net], rules: [{to one}]}`,
			answers{"http://x.example.net/p?q": "https://x.example.net/p?q", "https://x.example.net/": "b/one", "certificate x.example.net": "a/cert", "certificate y.example.net": "a/cert"}, "",
		},
		"references need a grant": {
			`Gateway a/g listeners: [` + web + `, {name: tls, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: cert, namespace: b}]}}]
			ReferenceGrant b/grant spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: a}], to: [{group: "", kind: Service, name: one}, {group: "", kind: Secret}]}
			HTTPRoute a/r spec: {` + onG + `, rules: [{backendRefs: [{name: one, namespace: b, port: 80}]}, {matches: [{path: {value: /two}}], backendRefs: [{name: two, namespace: b, port: 80}]}]}`,
			answers{"http://x/": "b/one", "http://x/two": "", "https://x/": "404", "certificate x": ""}, "r RefNotPermitted, g RefNotPermitted, g Invalid",
		},
		"what cannot be carried out is closed": {
			shared + `HTTPRoute a/r spec: {` + onG + `, rules: [{to one}, {matches: [{path: {value: /admin}}], filters: [{type: ExtensionRef, extensionRef: {group: x, kind: Auth, name: a}}], to two}]}
			HTTPRoute a/s spec: {` + onG + `, hostnames: [s], rules: [{filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: a, value: "b\r\nc: d"}]}}], to two}]}
			HTTPRoute b/t spec: {` + onG + `, hostnames: [t], rules: [{to two}, {matches: [{path: {type: RegularExpression, value: /a.*}}], to one}]}
			HTTPRoute b/u spec: {` + onG + `, hostnames: [u], rules: [{to two}, {matches: [{path: {type: RegularExpression, value: /a.*}}], filters: [{type: ExternalAuth}], to one}]}`,
			answers{"http://x/": "a/one", "http://x/admin": "500", "http://s/": "500", "http://t/": "b/two", "http://u/admin": "500"},
			"r UnsupportedValue, s UnsupportedValue, t UnsupportedValue, u UnsupportedValue",
		},
		"a listener's hosts are for the namespaces that it admits": {
			`Gateway a/g listeners: [{name: l, protocol: HTTP, port: 80, hostname: "*.example.net"}, {name: m, protocol: HTTP, port: 80, hostname: idle.local}]
			HTTPRoute a/r spec: {parentRefs: [{name: g, sectionName: l}], rules: [{to two}]}
			Ingress b/i spec: {` + site("x.example.net") + `}
			Ingress b/j spec: {` + site("idle.local") + `}`,
			answers{"http://x.example.net/": "a/two", "http://idle.local/": "404"}, "i HostTaken, j HostTaken",
		},
		"a prefix is replaced": {
			shared + `HTTPRoute a/r spec: {` + onG + `, rules: [{matches: [{path: {value: /old/}}], filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}], to one}]}`,
			answers{"http://x/old": "a/one /", "http://x/old/a%2Fb/": "a/one /a%2Fb/"}, "",
		},
		"one that clashes gets a front of its own, and keeps it": {
			shared + `Gateway b/same listeners: [` + web + `]
			Gateway b/named listeners: [{name: l, protocol: HTTP, port: 80, hostname: w}]
			Gateway b/kept listeners: [{name: l, protocol: HTTP, port: 80, hostname: z}]
			Service kube-system/nodeinit-gateway-1 metadata: {annotations: {nodeinit.internal/gateway: b/kept}}, status: {loadBalancer: {ingress: [{ip: 192.0.2.2}]}}
			HTTPRoute b/r spec: {parentRefs: [{name: same}, {name: named}, {name: kept}], rules: [{to one}]}`,
			answers{"http://x/": "404", "http://w/": "b/one", "http://z/": "404", "http://z/ front=1": "b/one", "http://x/ front=2": "b/one"}, "same Pending, same AddressNotAssigned",
		},
		"listeners that are refused": {
			`Gateway a/g listeners: [{name: l, protocol: HTTP, port: 6443}, {name: m, protocol: TCP, port: 22}]`,
			answers{"http://x/": "nobody"}, "g PortUnavailable, g Invalid, g UnsupportedProtocol, g Invalid, g ListenersNotValid, g Invalid",
		},
	})
}

// A status that differs from itself would be written without end.
func TestAStatusIsWrittenOnce(t *testing.T) {
	objects := world(t, shared+`HTTPRoute a/r spec: {`+onG+`, rules: [{to none}]}, status: {parents: [{parentRef: {name: theirs}, controllerName: example.net/other, conditions: []}]}`)
	apply := func(statuses []kube.Status) {
		for _, s := range statuses {
			into := map[string]any{"nodeinit": &objects.GatewayClasses[0].Status, "g": &objects.Gateways[0].Status, "r": &objects.Routes[0].Status}[s.Name]
			if err := json.Unmarshal(s.JSON, into); err != nil {
				t.Fatal(err)
			}
		}
	}
	apply(Translate(objects, now).Statuses)
	if parents := objects.Routes[0].Status.Parents; len(parents) != 2 || parents[0].ParentRef.Name != "theirs" || objects.Gateways[0].Status.Listeners[0].AttachedRoutes != 1 {
		t.Errorf("the route has %+v, and the Gateway %+v", parents, objects.Gateways[0].Status)
	}
	for _, again := range Translate(objects, now.Add(time.Hour)).Statuses {
		t.Errorf("%s is written again: %s", again.Name, again.JSON)
	}
}
