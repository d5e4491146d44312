package ingress

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/acme"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/localca"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// fallbackHost is in the certificate for hosts that have none. A browser warns of it, and lets its user go on.
	fallbackHost = "no-certificate.nodeinit.local"
	// settleTime lets every proxy get a host, and a node take the address. A challenge that fails counts against the authority's limits.
	settleTime = 5 * time.Second
)

// certificates are those that no Secret has.
type certificates struct {
	authority *localca.Authority
	// issued are the local ones of the period.
	issued map[string]routes.KeyPair
	period time.Time

	// acme is nil without an account.
	acme *acme.Manager
	// public are the hosts for it, with the time since which each is served, or zero.
	public map[string]time.Time
}

func (c *certificates) areDue(now time.Time) bool {
	return !c.period.Equal(now.Truncate(localca.Period))
}

func (c *certificates) changes() []<-chan struct{} {
	if c.acme == nil {
		return nil
	}
	_, changed := c.acme.Outcomes.Watch()
	return []<-chan struct{}{changed}
}

// complete puts them into a table, and leads the challenges to the leader, whatever else guards their hosts.
func (c *certificates) complete(ctx context.Context, result translate.Result, leader netip.Addr, now time.Time) {
	table, former, public := result.Table, c.issued, map[string]time.Time{}
	if c.areDue(now) {
		c.period, former = now.Truncate(localca.Period), nil
	}
	c.issued = map[string]routes.KeyPair{}
	issue := func(key, host string) {
		pair, known := former[key]
		if !known {
			pair, _ = c.authority.Issue(host, now) // Only that host's handshakes would fail.
		}
		c.issued[key], table.Certificates[key] = pair, pair
	}
	issue("", fallbackHost)
	for name, host := range result.Hosts {
		switch {
		case !host.Automatic:
		case routes.IsLocal(name):
			issue(name, name)
		case c.acme != nil && !host.Awaited && acme.Qualifies(name):
			public[name] = c.public[name]
			addChallenge(table, name, netip.AddrPortFrom(leader, cluster.ChallengePort))
			if pair, found := c.acme.Certificate(ctx, name); found {
				table.Certificates[name] = pair
			}
		}
	}
	c.public = public
}

func addChallenge(table routes.Table, host string, leader netip.AddrPort) {
	const key = "leader"
	table.Endpoints[key] = []netip.AddrPort{leader}
	for _, front := range table.Fronts {
		if site := front.Sites[host]; site != nil {
			// cert-manager's solver has a path for its one challenge.
			isSolver := func(r routes.Rule) bool { return strings.HasPrefix(r.Path, acme.ChallengePath+"/") }
			site.Rules = slices.Insert(site.Rules, 0, routes.Rule{
				Match: routes.Match{Plain: true, Path: acme.ChallengePath}, Action: routes.Action{Backends: []routes.Backend{{Endpoints: key, Weight: 1}}},
			})
			slices.SortStableFunc(site.Rules, func(a, b routes.Rule) int { return cluster.TrueFirst(isSolver(a), isSolver(b)) })
		}
	}
}

// order is called while a proxy serves the completed result.
func (c *certificates) order(result translate.Result, now time.Time) {
	if c.acme == nil {
		return
	}
	var wanted []string
	for _, name := range slices.Sorted(maps.Keys(c.public)) {
		if result.Table.Fronts[result.Hosts[name].Front].Address.IsValid() {
			if c.public[name] = cmp.Or(c.public[name], now); now.Sub(c.public[name]) > settleTime {
				wanted = append(wanted, name)
			}
		}
	}
	c.acme.Wanted.Set(wanted)
}

// rest is for when nothing is served any more.
func (c *certificates) rest() {
	if c.issued, c.public = nil, nil; c.acme != nil {
		c.acme.Wanted.Set(nil)
	}
}

func (c *certificates) warnings(result translate.Result) (all []kube.Warning) {
	for name := range c.public {
		if host, failure := result.Hosts[name], c.acme.Outcomes.Get()[name].Failure; failure != "" {
			all = append(all, kube.Warning{About: host.About, Reason: "NoCertificate", Message: fmt.Sprintf(
				"ACME gives no certificate for %s, and is asked again. The name must lead to port 80 of %s. It says: %.600s", name, result.Table.Fronts[host.Front].Address, failure)})
		}
	}
	return all
}
