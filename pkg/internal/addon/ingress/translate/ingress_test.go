package translate

import (
	"fmt"
	"testing"
)

type answers = map[string]string

// site is the spec of an Ingress that leads a whole host to the Service one.
func site(host string) string {
	return fmt.Sprintf("rules: [{host: %q, http: {paths: [{path: /, to one}]}}]", host)
}

func TestIngress(t *testing.T) {
	run(t, map[string]scenario{
		"paths": {
			`Ingress a/i spec: {rules: [{host: x.local, http: {paths: [{path: /app/, pathType: Prefix, to one}, {path: /app, pathType: Exact, to two}, {path: /app/a%20b, pathType: ImplementationSpecific, to two}]}}]}`,
			answers{
				"http://x.local/app": "a/two", "http://x.local/app/": "a/one", "https://X.Local.:443/app/x": "a/one", "http://x.local/apple": "404",
				"http://x.local//app//a%20b/c": "a/two", "http://y.local/app": "404", "certificate x.local": "x.local",
			}, "",
		},
		"a name under .local is not for the internet": {
			"Ingress a/i spec: {" + site("x.local") + "}\nIngress a/j spec: {" + site("x.example.net") + "}",
			answers{"http://X.local.:80/ from=203.0.113.1": "denied", "http://x.local/ from=10.9.9.9": "a/one", "http://x.local/ from=100.64.0.1": "a/one", "http://x.example.net/ from=203.0.113.1": "a/one"}, "",
		},
		"a wildcard is one label": {
			"Ingress a/i spec: {" + site("*.example.net") + "}",
			answers{"http://x.example.net/": "a/one", "http://y.x.example.net/": "404", "http://example.net/": "404"}, "",
		},
		"a default backend is for its Ingress's hosts, or for all": {
			`Ingress a/i spec: {defaultBackend: {service: {name: one, port: {name: web}}}, rules: [{host: x.local}]}
			Ingress a/j spec: {rules: [{host: x.local, http: {paths: [{path: /j, to two}]}}]}
			Ingress b/k spec: {defaultBackend: {service: {name: two, port: {number: 80}}}}`,
			answers{"http://x.local/": "a/one", "http://x.local/j": "a/two", "http://other/": "b/two"}, "",
		},
		"a Secret wins, and HTTP is redirected": {
			`Ingress a/first spec: {rules: [{host: x.local, http: {paths: [{path: /open, to two}]}}]}
			Ingress a/i spec: {tls: [{hosts: [x.local], secretName: cert}], ` + site("x.local") + "}",
			answers{"certificate x.local": "a/cert", "http://x.local/": "to https", "https://x.local/": "a/one", "http://x.local/open": "a/two"}, "",
		},
		"a missing Secret": {
			"Ingress a/i spec: {tls: [{secretName: gone}], " + site("x.local") + `}
			Ingress a/j metadata: {annotations: {cert-manager.io/issuer: i}}, spec: {tls: [{secretName: soon}], ` + site("y.local") + "}",
			answers{"certificate x.local": "x.local", "https://x.local/": "a/one"}, "i BadSecret",
		},
		"a wrong one breaks no other": {
			`Ingress a/i spec: {rules: [{host: x.local, http: {paths: [{path: /, to one}, {path: /gone, to none}, {path: /out, backend: {service: {name: out, port: {number: 80}}}}]}}]}
			Service a/out spec: {type: ExternalName, externalName: localhost, ports: [{port: 80}]}
			Ingress a/j spec: {rules: [{host: x.local, http: {paths: [{path: /, to two}]}}]}`,
			answers{"http://x.local/": "a/one", "http://x.local/gone": "503", "http://x.local/out": "503"}, "i BadBackend, i BadBackend, j PathTaken",
		},
		"a namespace cannot take another's host": {
			`Ingress b/owner spec: {rules: [{host: x.local, http: {paths: [{path: /app, to one}]}}]}
			Ingress a/thief spec: {tls: [{secretName: cert}], rules: [{host: x.local, http: {paths: [{path: /app/login, to one}]}}]}
			Ingress a/wide spec: {tls: [{secretName: cert}], rules: [{http: {paths: [{path: /, to one}]}}, {host: "*.local", http: {paths: [{path: /, to two}]}}]}
			Ingress b/late spec: {` + site("y.local") + "}",
			answers{"http://x.local/app/login": "b/one", "https://x.local/other": "404", "certificate x.local": "x.local", "https://y.local/": "b/one", "https://z.local/": "a/two"},
			"thief HostTaken",
		},
		"nor one under its wildcard": {
			"Ingress a/i spec: {" + site("*.example.net") + "}\nIngress b/near spec: {" + site("x.example.net") + "}\nIngress b/deep spec: {" + site("x.y.example.net") + "}",
			answers{"http://x.example.net/": "a/one", "http://x.y.example.net/": "b/one"}, "near HostTaken",
		},
		"nor its certificate": {
			"Ingress a/i spec: {" + site("x.example.net") + `}
			Ingress b/j spec: {tls: [{secretName: cert}], ` + site("*.example.net") + `}
			Ingress b/k spec: {` + site("y.example.net") + "}",
			answers{"certificate x.example.net": "x.example.net", "certificate y.example.net": "b/cert"}, "",
		},
	})
}

func TestClasses(t *testing.T) {
	const other, addressed = "\nIngressClass nginx spec: {controller: k8s.io/ingress-nginx}", "status: {loadBalancer: {ingress: [{ip: 192.0.2.7}]}}, "
	const ours = "metadata: {managedFields: [{manager: nodeinit, subresource: status}]}, "
	served, unserved := answers{"http://x/": "a/one"}, answers{"http://x/": "nobody"}
	run(t, map[string]scenario{
		"none":                       {"Ingress a/i spec: {" + site("x") + "}", served, ""},
		"none, beside another":       {"Ingress a/i spec: {" + site("x") + "}" + other, unserved, "i NotServed"},
		"none, served by another":    {"Ingress a/i " + addressed + "spec: {" + site("x") + "}" + other, unserved, ""},
		"none, by one with no class": {"Ingress a/i " + addressed + "spec: {" + site("x") + "}", unserved, "i NotServed"},
		"none, served by us":         {"Ingress a/i " + ours + addressed + "spec: {" + site("x") + "}", served, ""},
		"ours, beside another":       {"Ingress a/i spec: {ingressClassName: nodeinit, " + site("x") + "}" + other, served, ""},
		"another's":                  {"Ingress a/i metadata: {annotations: {kubernetes.io/ingress.class: nginx}}, spec: {" + site("x") + "}" + other, unserved, ""},
		"one that is not there":      {"Ingress a/i spec: {ingressClassName: traefik, " + site("x") + "}", unserved, "i NotServed"},
		"another name for ours":      {"Ingress a/i spec: {ingressClassName: traefik, " + site("x") + "}\nIngressClass traefik spec: {controller: nodeinit.internal/ingress}", served, ""},
	})
	for objects, want := range map[string]string{
		"Ingress a/i spec: {}":                                 `{"loadBalancer":{"ingress":[{"ip":"192.0.2.1"}]}}`,
		"Ingress a/i " + ours + addressed + "spec: {}" + other: `{"loadBalancer":{}}`,
	} {
		if got := Translate(world(t, objects), now).Statuses[0]; string(got.JSON) != want {
			t.Errorf("%s: the status is %s", objects, got.JSON)
		}
	}
}

func TestAnnotations(t *testing.T) {
	const nginx, traefik = "nginx.ingress.kubernetes.io/", "traefik.ingress.kubernetes.io/"
	scenarios := map[string]scenario{}
	add := func(annotation, said string, a answers) {
		scenarios[annotation] = scenario{`Ingress a/open spec: {` + site("x") + `}
			Ingress a/i metadata: {annotations: {` + annotation + `}}, spec: {rules: [{host: x, http: {paths: [{path: /admin, to two}]}}]}`, a, said}
	}
	for _, annotation := range []string{
		nginx + "auth-url: x", nginx + "auth-type: basic", nginx + "configuration-snippet: deny all;", nginx + "enable-modsecurity: 'true'", nginx + "whitelist-source-range: lan",
		traefik + "router.middlewares: auth@file", traefik + "router.entrypoints: private", "ingress.kubernetes.io/auth-secret: s", "nginx.org/basic-auth-secret: s",
	} {
		add(annotation, "i RouteClosed", answers{"http://x/admin/y": "403", "http://x//admin": "403", "http://x/": "a/one"})
	}
	for _, annotation := range []string{nginx + "auth-tls-secret: a/ca", nginx + "server-snippet: deny all;", traefik + "router.tls.options: mtls"} {
		add(annotation, "i RouteClosed", answers{"http://x/admin": "403", "http://x/": "403"})
	}
	add(nginx+"whitelist-source-range: '10.0.0.0/8, 192.0.2.1'", "", answers{"http://x/admin": "denied", "http://x/admin from=10.1.1.1": "a/two", "http://x/admin from=192.0.2.1": "a/two"})
	add(nginx+"denylist-source-range: 192.0.2.0/24", "", answers{"http://x/admin": "denied", "http://x/admin from=10.1.1.1": "a/two"})
	add(nginx+"proxy-body-size: 10g", "", answers{"http://x/admin": "a/two"})
	add(nginx+"backend-protocol: grpc", "", answers{"http://x/admin": "a/two h2c"})
	add(nginx+"force-ssl-redirect: 'true'", "", answers{"http://x/admin": "to https"})
	add(traefik+"router.entrypoints: websecure", "", answers{"http://x/admin": "to https"})
	add(nginx+"rewrite-target: /", "i AnnotationIgnored", answers{"http://x/admin": "a/two"})
	scenarios["a pattern that is guarded"] = scenario{`Ingress a/open spec: {` + site("x") + `}
		Ingress a/i metadata: {annotations: {` + nginx + `allowlist-source-range: 10.0.0.0/8}}, spec: {rules: [{host: x, http: {paths: [{path: "/(admin|api)", pathType: ImplementationSpecific, to two}]}}]}`,
		answers{"http://x/admin": "403"}, "i PathIsLiteral"}
	scenarios["a pattern by annotation"] = scenario{`Ingress a/open spec: {` + site("x") + `}
		Ingress a/i metadata: {annotations: {` + nginx + `auth-url: x, ` + nginx + `use-regex: "true"}}, spec: {rules: [{host: x, http: {paths: [{path: /admin/.*, pathType: Prefix, to two}]}}]}`,
		answers{"http://x/admin/y": "403"}, "i RouteClosed, i AnnotationIgnored, i PathIsLiteral"}
	scenarios["without a host, it closes only its namespace"] = scenario{`Ingress b/other spec: {` + site("") + `}
		Ingress a/i metadata: {annotations: {` + nginx + `server-snippet: x}}, spec: {rules: [{http: {paths: [{path: /admin, to two}]}}]}`,
		answers{"http://x/admin": "403", "http://x/": "b/one"}, "i RouteClosed"}
	run(t, scenarios)
}

func TestEndpoints(t *testing.T) {
	const slice = "\nEndpointSlice a/s metadata: {labels: {kubernetes.io/service-name: one}}, ports: [{name: other, port: 1}, {name: web, port: 8080}], endpoints: "
	for endpoints, want := range map[string]string{
		"[{addresses: [10.0.0.2]}, {addresses: [10.0.0.1]}, {addresses: [10.0.0.3], conditions: {ready: false, serving: true}}]":                    "[10.0.0.1:8080 10.0.0.2:8080]",
		"[{addresses: [10.0.0.3], conditions: {ready: false, serving: true}}, {addresses: [10.0.0.4], conditions: {ready: false}}]":                 "[10.0.0.3:8080]",
		"[{addresses: [10.0.0.1]}]" + slice + "[{addresses: ['fd00::1']}]":                                                                          "[10.0.0.1:8080]",
		"[{addresses: [127.0.0.1]}, {addresses: [169.254.169.254]}, {addresses: [0.0.0.0]}, {addresses: [nas]}, {addresses: ['::ffff:127.0.0.1']}]": "[]",
	} {
		table := Translate(world(t, "Ingress a/i spec: {"+site("x")+"}"+slice+endpoints), now).Table
		if got := fmt.Sprint(table.Endpoints["a/one:80"]); got != want {
			t.Errorf("%s: got %s", endpoints, got)
		}
	}
}

func TestAnEditToAnOlderObjectTakesNoHost(t *testing.T) {
	const holder = "\nIngress b/holder spec: {%s}"
	before := Translate(world(t, "Ingress a/old spec: {}"+fmt.Sprintf(holder, site("x"))), now)
	for rules, want := range map[string]string{site("x"): "b/one", site("moved"): "a/one"} {
		objects := world(t, "Ingress a/old spec: {"+site("x")+"}"+fmt.Sprintf(holder, rules))
		objects.Held = before.Owners
		if got := answer(Translate(objects, now).Table, "http://x/"); got != want {
			t.Errorf("with %s: got %s", rules, got)
		}
	}
}

func TestAWildcardWithoutASecretIsNoCertificate(t *testing.T) {
	objects := world(t, "Ingress a/i spec: {"+site("*.example.net")+"}\nIngress a/j spec: {"+site("x.example.net")+"}")
	for range 50 { // Maps have no order.
		if !Translate(objects, now).Hosts["x.example.net"].Automatic {
			t.Fatal("x.example.net gets none of its own")
		}
	}
}
