package translate

import (
	"fmt"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// Result is what follows from a cluster's objects.
type Result struct {
	// Table lacks the certificates of the hosts that are Automatic.
	Table routes.Table
	// Fronts has the Gateway that each front is for, as NAMESPACE/NAME. The first is for many, and has "".
	Fronts map[int]string
	// Users are the Ingresses and Gateways on each front.
	Users map[int][]corev1.ObjectReference
	// Hosts are the named ones that are served.
	Hosts map[string]Host
	// Owners has the namespace of each, for the next translation.
	Owners   map[string]string
	Statuses []kube.Status
	Warnings []kube.Warning
}

// Host goes by its oldest object.
type Host struct {
	About corev1.ObjectReference
	Front int
	// Automatic is true if it is served by HTTPS and no Secret has its certificate. Awaited is true if cert-manager is to make one.
	Automatic, Awaited bool
}

// translation is a Result in the making.
type translation struct {
	Objects
	Result
	now      metav1.Time
	services map[string]*corev1.Service
	slices   map[string][]*discoveryv1.EndpointSlice
	secrets  map[string]Secret
	claims   []*claim
	fences   []fence
}

// Translate takes the time for the conditions that change.
func Translate(objects Objects, now time.Time) Result {
	t := &translation{
		Objects: objects, now: metav1.NewTime(now).Rfc3339Copy(),
		services: map[string]*corev1.Service{}, slices: map[string][]*discoveryv1.EndpointSlice{}, secrets: map[string]Secret{},
		Result: Result{
			Table:  routes.Table{Fronts: map[int]*routes.Front{}, Endpoints: map[string][]netip.AddrPort{}, Certificates: map[string]routes.KeyPair{}},
			Fronts: map[int]string{}, Users: map[int][]corev1.ObjectReference{}, Hosts: map[string]Host{}, Owners: map[string]string{},
		},
	}
	for i, s := range objects.Services {
		t.services[keyOf(s.Namespace, s.Name)] = &objects.Services[i]
	}
	for i, s := range objects.Slices {
		key := keyOf(s.Namespace, s.Labels[discoveryv1.LabelServiceName])
		t.slices[key] = append(t.slices[key], &objects.Slices[i])
	}
	for _, s := range objects.Secrets {
		t.secrets[keyOf(s.Namespace, s.Name)] = s
	}
	for _, ingress := range objects.Ingresses {
		t.addIngress(ingress)
	}
	gateways := t.addGateways()
	attached := t.addRoutes(gateways)
	t.settleClaims()
	t.finishRoutes(attached)
	t.finishGateways(gateways)
	t.chooseAutomatic()
	return t.Result
}

// ServiceOf returns the name of the Service that gives a front its address.
func ServiceOf(front int) string {
	if front == 0 {
		return cluster.IngressService
	}
	return fmt.Sprint("nodeinit-gateway-", front)
}

// use puts an object on a front.
func (t *translation) use(number int, about corev1.ObjectReference) *routes.Front {
	if t.Table.Fronts[number] == nil {
		front := &routes.Front{Sites: map[string]*routes.Site{}}
		if s := t.services[keyOf(cluster.IngressNamespace, ServiceOf(number))]; s != nil && len(s.Status.LoadBalancer.Ingress) > 0 {
			front.Address, _ = netip.ParseAddr(s.Status.LoadBalancer.Ingress[0].IP) // Another balancer may give a name.
		}
		if t.Table.Fronts[number] = front; number == 0 {
			t.Fronts[0] = ""
		}
	}
	t.Users[number] = append(t.Users[number], about)
	return t.Table.Fronts[number]
}

func (t *translation) warn(about corev1.ObjectReference, reason, format string, args ...any) {
	t.Warnings = append(t.Warnings, kube.Warning{About: about, Reason: reason, Message: fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))})
}

// setStatus notes a status that is not as it should be.
func setStatus[S any](t *translation, resource schema.GroupVersionResource, meta metav1.ObjectMeta, has, wanted S) {
	if !equality.Semantic.DeepEqual(has, wanted) {
		t.Statuses = append(t.Statuses, kube.Status{Resource: resource, Namespace: meta.Namespace, Name: meta.Name, Version: meta.ResourceVersion, JSON: kube.Encode(wanted)})
	}
}
