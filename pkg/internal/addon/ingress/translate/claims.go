package translate

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// claim is what one object wants for one host on one front.
type claim struct {
	about   corev1.ObjectReference
	created metav1.Time
	front   int
	host    string
	// owner is empty if it leaves the host to others too.
	owner string
	// oneLabel is true of an Ingress's, whose wildcard goes no deeper.
	oneLabel    bool
	rules       []ranked
	certificate string
	awaited     bool
	// refusal says why it does not get the host.
	refusal string
}

// ranked is a rule that may go before or after all others of its host.
type ranked struct {
	routes.Rule
	rank  int
	about corev1.ObjectReference
}

const first, last = -1, 1

// fence is a listener's wildcard. New hosts under it are for the namespaces that it admits.
type fence struct {
	pattern string
	admits  func(namespace string) bool
}

func (t *translation) site(front int, host string) *routes.Site {
	sites := t.Table.Fronts[front].Sites
	if sites[host] == nil {
		sites[host] = new(routes.Site)
	}
	return sites[host]
}

// settleClaims leaves each host with its namespace, and gives a free one to the oldest object that names it.
func (t *translation) settleClaims() {
	slices.SortStableFunc(t.claims, func(a, b *claim) int {
		return cmp.Or(a.created.Compare(b.created.Time), cmp.Compare(a.about.Namespace, b.about.Namespace), cmp.Compare(a.about.Name, b.about.Name))
	})
	owners, rules := map[string]*claim{}, map[*routes.Site][]ranked{}
	own := func(c *claim) {
		if former := owners[c.host]; former == nil || former.oneLabel {
			owners[c.host], t.Owners[c.host] = c, c.owner
		}
	}
	for _, c := range t.claims {
		if c.owner != "" && t.Held[c.host] == c.owner {
			own(c)
		}
	}
	for _, c := range t.claims {
		if c.refusal = t.refusalOf(c, owners); c.refusal != "" {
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
			own(c)
			host := cmp.Or(t.Hosts[c.host], Host{About: c.about, Front: c.front})
			host.Awaited = host.Awaited || c.awaited
			t.Hosts[c.host] = host
		}
	}
	for site, all := range rules {
		t.fill(site, all)
	}
}

// refusalOf does not name the other namespace, which the reader of the event may have no right to know.
func (t *translation) refusalOf(c *claim, owners map[string]*claim) string {
	if c.owner == "" {
		return ""
	}
	for pattern := range routes.Patterns(c.host) {
		holder := owners[pattern]
		if holder != nil && holder.oneLabel && strings.Count(c.host, ".") > strings.Count(pattern, ".") {
			holder = nil
		}
		fences := slices.DeleteFunc(slices.Clone(t.fences), func(f fence) bool { return f.pattern != pattern })
		switch {
		case holder != nil && holder.owner == c.owner, holder == nil && slices.ContainsFunc(fences, func(f fence) bool { return f.admits(c.owner) }):
			return ""
		case holder != nil, len(fences) > 0:
			return fmt.Sprintf("%s is not served for this object, since another namespace has %s. Choose another host, or move this there.", c.host, pattern)
		}
	}
	return ""
}

func (t *translation) fill(site *routes.Site, all []ranked) {
	slices.SortStableFunc(all, byPrecedence)
	for i, r := range all {
		// On a site that namespaces share, one closes only its own paths.
		if r.rank == first && site.Owner == "" && slices.ContainsFunc(all, func(other ranked) bool { return other.Owner != r.Owner }) {
			for j := range all {
				if all[j].Owner == r.Owner {
					all[j].Action = routes.Action{Status: http.StatusForbidden}
				}
			}
			continue
		}
		if site.Rules = append(site.Rules, r.Rule); i > 0 && hides(all[i-1], r) {
			t.warn(r.about, "PathTaken", "An older object has the same host and the path %q, and gets its requests.", cmp.Or(r.Path, "/"))
		}
	}
}

// byPrecedence is the Gateway API's order, which an Ingress's agrees with.
func byPrecedence(a, b ranked) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cluster.TrueFirst(a.Exact, b.Exact), cmp.Compare(len(b.Path), len(a.Path)),
		cluster.TrueFirst(a.Method != "", b.Method != ""), cmp.Compare(len(b.Headers), len(a.Headers)), cmp.Compare(len(b.Query), len(a.Query)), strings.Compare(a.Path, b.Path))
}

func hides(older, newer ranked) bool {
	return older.about != newer.about && older.rank == newer.rank && equality.Semantic.DeepEqual(older.Match, newer.Match)
}

// chooseAutomatic looks at all before it marks any, since a wildcard's mark would pass for a certificate.
func (t *translation) chooseAutomatic() {
	lacking := map[*routes.Site]string{}
	for name := range t.Hosts {
		for _, front := range t.Table.Fronts {
			if site := front.Sites[name]; site != nil && front.CertificateFor(name) == "" && slices.ContainsFunc(site.Rules, func(r routes.Rule) bool { return r.Secure }) {
				lacking[site] = name
			}
		}
	}
	for site, name := range lacking {
		host := t.Hosts[name]
		site.Certificate, host.Automatic = name, true
		t.Hosts[name] = host
	}
}
