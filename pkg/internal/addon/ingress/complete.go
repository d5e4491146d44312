package ingress

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/acme"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// fallbackHost is in the certificate for hosts that have none. A browser warns of it, and lets its user go on.
const fallbackHost = "no-certificate.nodeinit.local"

// publicHosts returns those whose certificates are to come by ACME.
func publicHosts(result translate.Result) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(result.Hosts)), func(name string) bool {
		host := result.Hosts[name]
		return !host.Automatic || host.Awaited || !acme.Qualifies(name)
	})
}

// addChallenges leads the challenges for some hosts to the leader, whatever else guards them.
func addChallenges(table routes.Table, hosts []string, leader netip.AddrPort) {
	const key = "leader"
	rule := routes.Rule{Match: routes.Match{Plain: true, Path: acme.ChallengePath}, Action: routes.Action{Backends: []routes.Backend{{Endpoints: key, Weight: 1}}}}
	for _, host := range hosts {
		table.Endpoints[key] = []netip.AddrPort{leader}
		for _, front := range table.Fronts {
			if site := front.Sites[host]; site != nil {
				site.Rules = slices.Insert(site.Rules, 0, rule)
			}
		}
	}
}

// orderOf takes a result whose table is complete.
func orderOf(result translate.Result) order {
	o := order{Table: kube.Encode(result.Table), Names: map[string]netip.Addr{}}
	for name, host := range result.Hosts {
		if address := result.Table.Fronts[host.Front].Address; routes.IsLocal(name) && !strings.HasPrefix(name, "*") && address.Is4() {
			o.Names[name] = address
		}
	}
	o.Digest = fmt.Sprintf("%.12x", sha256.Sum256(append(kube.Encode(o.Names), o.Table...)))
	return o
}

// hostWarnings takes the rival of each name that has one, and what ACME has come to.
func hostWarnings(result translate.Result, taken map[string]netip.Addr, public []string, outcomes map[string]acme.Outcome) (all []kube.Warning) {
	for name, rival := range taken {
		if host, served := result.Hosts[name]; served {
			all = append(all, kube.Warning{About: host.About, Reason: "NameTaken", Message: fmt.Sprintf("%s is not announced, since the device at %s has that name. Rename one of the two.", name, rival)})
		}
	}
	for _, name := range public {
		if failure := outcomes[name].Failure; failure != "" {
			all = append(all, kube.Warning{About: result.Hosts[name].About, Reason: "NoCertificate", Message: fmt.Sprintf(
				"ACME gives no certificate for %s. Its name must lead the authority to port 80 of %s. It is tried again: %.600s", name, result.Table.Fronts[result.Hosts[name].Front].Address, failure)})
		}
	}
	return all
}
