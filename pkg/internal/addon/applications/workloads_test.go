package applications

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) (list []T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &list); err != nil {
		t.Fatal(err)
	}
	return list
}

func TestEachApplicationGetsTheLinksThatLeadToIt(t *testing.T) {
	o := objects{
		deployments: parse[appsv1.Deployment](t, `
- {metadata: {namespace: a, name: photos}, spec: {replicas: 2, template: {metadata: {labels: {app: photos, x: z}}}}, status: {readyReplicas: 1}}
- {metadata: {namespace: b, name: photos}, spec: {template: {metadata: {labels: {app: photos}}}}}`),
		services: parse[corev1.Service](t, `
- {metadata: {namespace: a, name: web}, spec: {selector: {app: photos}}}
- {metadata: {namespace: a, name: quiet}, spec: {selector: {app: none}}}
- metadata: {namespace: a, name: dns}
  spec: {ports: [{port: 53, protocol: UDP}, {port: 80}, {port: 8443, name: https}, {port: 5432}]}
  status: {loadBalancer: {ingress: [{ip: 10.0.0.9}]}}`),
		ingresses: parse[networkingv1.Ingress](t, `
- metadata: {namespace: a}
  spec:
    tls: [{hosts: [p.example.net]}]
    rules:
    - {host: p.example.net, http: {paths: [{path: /, backend: {service: {name: web}}}]}}
    - {host: "*.example.net", http: {paths: [{backend: {service: {name: web}}}]}}
    - {http: {paths: [{path: /a b, backend: {service: {name: web}}}]}}
    - {host: empty.local}
  status: {loadBalancer: {ingress: [{ip: 10.0.0.8}]}}`),
		routes: parse[gatewayv1.HTTPRoute](t, `[{metadata: {namespace: a}, spec: {hostnames: [p.local], rules: [{backendRefs: [{name: web}]}]}}]`),
	}
	var got []string
	for _, w := range o.workloads() {
		got = append(got, fmt.Sprintf("%s/%s %s %d/%d %s", w.Namespace, w.Name, w.Kind, w.Ready, w.Wanted, w.Links))
	}
	want := []string{
		"a/dns Service 0/0 [10.0.0.9:53/udp 10.0.0.9:5432 http://10.0.0.9 https://10.0.0.9:8443]",
		"a/photos Deployment 1/2 [http://10.0.0.8/a%20b http://p.local https://p.example.net]",
		"b/photos Deployment 0/1 []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAPodSaysWhyItIsNotReady(t *testing.T) {
	for text, want := range map[string]string{
		`{conditions: [{type: Ready, status: "True"}]}`:                                                                   "",
		`{conditions: [{type: Ready, status: "False"}], containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}`: "p: ErrImagePull",
		`{conditions: [{type: PodScheduled, status: "False", reason: Unschedulable, message: no room}]}`:                  "p: Unschedulable: no room",
	} {
		if got := troubleOf(parse[corev1.Pod](t, "[{metadata: {name: p}, status: "+text+"}]")); got != want {
			t.Errorf("%s: got %q", text, got)
		}
	}
}
