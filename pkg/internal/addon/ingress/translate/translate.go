package translate

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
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
	Hosts    map[string]Host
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
}

// claim is what one object wants for one host on one front.
type claim struct {
	about   corev1.ObjectReference
	created metav1.Time
	front   int
	host    string
	// owner is empty if it leaves the host to others too.
	owner       string
	rules       []ranked
	certificate string
	awaited     bool
	// refusal says who has the host instead.
	refusal string
}

// ranked is a rule that may go before or after all others of its host.
type ranked struct {
	routes.Rule
	rank  int
	about corev1.ObjectReference
}

const first, last = -1, 1

// Translate takes the time for the conditions that change.
func Translate(objects Objects, now time.Time) Result {
	t := &translation{
		Objects: objects, now: metav1.NewTime(now).Rfc3339Copy(),
		services: map[string]*corev1.Service{}, slices: map[string][]*discoveryv1.EndpointSlice{}, secrets: map[string]Secret{},
		Result: Result{
			Table:  routes.Table{Fronts: map[int]*routes.Front{}, Endpoints: map[string][]netip.AddrPort{}, Certificates: map[string]routes.KeyPair{}},
			Fronts: map[int]string{}, Users: map[int][]corev1.ObjectReference{}, Hosts: map[string]Host{},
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

func (t *translation) site(front int, host string) *routes.Site {
	sites := t.Table.Fronts[front].Sites
	if sites[host] == nil {
		sites[host] = new(routes.Site)
	}
	return sites[host]
}

// settleClaims gives each host to the namespace that has named it first, also by a wildcard.
func (t *translation) settleClaims() {
	slices.SortStableFunc(t.claims, func(a, b *claim) int {
		return cmp.Or(a.created.Compare(b.created.Time), cmp.Compare(a.about.Namespace, b.about.Namespace), cmp.Compare(a.about.Name, b.about.Name))
	})
	owners, rules := map[string]string{}, map[*routes.Site][]ranked{}
	for _, c := range t.claims {
		if c.refusal = refusalOf(c, owners); c.refusal != "" {
			t.warn(c.about, "HostTaken", "%s", c.refusal)
			continue
		}
		site := t.site(c.front, c.host)
		rules[site] = append(rules[site], c.rules...)
		if c.owner != "" && site.Owner == "" {
			site.Certificate = "" // It was not the owner's.
		}
		if c.owner != "" || site.Owner == "" {
			site.Owner, site.Certificate = c.owner, cmp.Or(site.Certificate, c.certificate)
		}
		if c.owner != "" {
			host, known := t.Hosts[c.host]
			if !known {
				host = Host{About: c.about, Front: c.front}
			}
			host.Awaited = host.Awaited || c.awaited
			owners[c.host], t.Hosts[c.host] = c.owner, host
		}
	}
	for site, all := range rules {
		slices.SortStableFunc(all, byPrecedence)
		for i, r := range all {
			if r.rank == first && slices.ContainsFunc(all, func(other ranked) bool { return site.Owner == "" && other.Owner != r.Owner }) {
				closeOwn(all[i:], r.Owner)
				continue
			}
			if site.Rules = append(site.Rules, r.Rule); i > 0 && hides(all[i-1], r) {
				t.warn(r.about, "PathTaken", "An older object has the same host and the path %q, and gets its requests.", cmp.Or(r.Path, "/"))
			}
		}
	}
}

// closeOwn is for a site that namespaces share, where one cannot close the paths of another.
func closeOwn(rules []ranked, owner string) {
	for i := range rules {
		if rules[i].Owner == owner {
			rules[i].Action = routes.Action{Status: http.StatusForbidden}
		}
	}
}

// refusalOf does not name the other namespace, which the reader of the event may have no right to know.
func refusalOf(c *claim, owners map[string]string) string {
	for pattern := range routes.Patterns(c.host) {
		if owner := owners[pattern]; owner == c.owner && owner != "" || c.owner == "" {
			break
		} else if owner != "" {
			return fmt.Sprintf("%s is not served for this object, since an older one in another namespace has %s. Choose another host, or move this there.", c.host, pattern)
		}
	}
	return ""
}

// byPrecedence is the Gateway API's order, which an Ingress's agrees with.
func byPrecedence(a, b ranked) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cluster.TrueFirst(a.Exact, b.Exact), cmp.Compare(len(b.Path), len(a.Path)),
		cluster.TrueFirst(a.Method != "", b.Method != ""), cmp.Compare(len(b.Headers), len(a.Headers)), cmp.Compare(len(b.Query), len(a.Query)), strings.Compare(a.Path, b.Path))
}

func hides(older, newer ranked) bool {
	return older.about != newer.about && older.rank == newer.rank && equality.Semantic.DeepEqual(older.Match, newer.Match)
}

func (t *translation) chooseAutomatic() {
	for name, host := range t.Hosts {
		for _, front := range t.Table.Fronts {
			site := front.Sites[name]
			if site != nil && front.CertificateFor(name) == "" && slices.ContainsFunc(site.Rules, func(r routes.Rule) bool { return r.Secure }) {
				site.Certificate, host.Automatic = name, true
			}
		}
		t.Hosts[name] = host
	}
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
