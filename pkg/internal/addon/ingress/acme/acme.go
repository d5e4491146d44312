// Package acme gets and renews the certificates of public names, through certmagic. It runs on the leader.
package acme

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// ChallengePath is what the proxies pass to the leader, for a host that it gets a certificate for.
const ChallengePath = "/.well-known/acme-challenge"

const (
	// Let's Encrypt allows five failed challenges a host and hour.
	firstPause, longestPause = 2 * time.Minute, 6 * time.Hour
	orderTimeout             = 5 * time.Minute
)

// Qualifies reports whether a challenge by HTTP could prove a host.
func Qualifies(host string) bool {
	return strings.Contains(host, ".") && !strings.HasPrefix(host, "*") && certmagic.SubjectQualifiesForPublicCert(host)
}

// Manager is one account.
type Manager struct {
	// Wanted are the hosts whose challenges reach it.
	Wanted watch.Value[[]string]
	// Outcomes are by host.
	Outcomes watch.Value[map[string]Outcome]

	store  *Store
	cache  *certmagic.Cache
	config *certmagic.Config
}

// Outcome is that of the last look at a host.
type Outcome struct {
	Failure string
	// Until is when its certificate ends, and zero without one.
	Until time.Time
}

// New returns one that answers challenges at a port. It must be run.
func New(account cluster.ACME, store *Store, port int, proxy func(*http.Request) (*url.URL, error)) *Manager {
	m, quiet := &Manager{store: store}, zap.NewNop()
	m.cache = certmagic.NewCache(certmagic.CacheOptions{Logger: quiet, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return m.config, nil }})
	// With one key for good, a leader that dies between two writes leaves no pair that does not fit.
	m.config = certmagic.New(m.cache, certmagic.Config{Storage: store, Logger: quiet, ReusePrivateKeys: true, OCSP: certmagic.OCSPConfig{DisableStapling: true}})
	issuer := certmagic.ACMEIssuer{
		CA: cmp.Or(account.Directory, certmagic.LetsEncryptProductionCA), Email: account.Email, Agreed: true,
		DisableTLSALPNChallenge: true, AltHTTPPort: port, HTTPProxy: proxy, Logger: quiet,
	}
	if account.CA != "" {
		issuer.TrustedRoots = x509.NewCertPool()
		issuer.TrustedRoots.AppendCertsFromPEM([]byte(account.CA))
	}
	m.config.Issuers = []certmagic.Issuer{certmagic.NewACMEIssuer(m.config, issuer)}
	return m
}

// Certificate returns the one that is stored for a host, which may be from a former leader.
func (m *Manager) Certificate(ctx context.Context, host string) (_ routes.KeyPair, found bool) {
	issuer := m.config.Issuers[0].IssuerKey()
	chain, noChain := m.store.Load(ctx, certmagic.StorageKeys.SiteCert(issuer, host))
	key, noKey := m.store.Load(ctx, certmagic.StorageKeys.SitePrivateKey(issuer, host))
	return routes.KeyPair{Chain: string(chain), Key: string(key)}, noChain == nil && noKey == nil
}

// Run looks after each host for as long as it is wanted.
func (m *Manager) Run(ctx context.Context) {
	defer m.cache.Stop()
	var keeping sync.WaitGroup
	defer keeping.Wait()
	for stops := map[string]context.CancelFunc{}; ; {
		hosts, changed := m.Wanted.Watch()
		maps.DeleteFunc(stops, func(host string, stop context.CancelFunc) bool {
			gone := !slices.Contains(hosts, host)
			if gone {
				stop()
			}
			return gone
		})
		for _, host := range hosts {
			if stops[host] == nil {
				wanted, stop := context.WithCancel(ctx)
				stops[host] = stop
				keeping.Go(func() { m.keep(wanted, host) })
			}
		}
		if !watch.Wait(ctx, time.Hour, changed) {
			return
		}
	}
}

// keep has a loop of its own, since certmagic's would tell nobody of a failure.
func (m *Manager) keep(ctx context.Context, host string) {
	for afterFailure := firstPause; ; {
		ordering, cancel := context.WithTimeout(ctx, orderTimeout)
		err := m.config.ManageSync(ordering, []string{host})
		cancel()
		// What is in its cache it takes for done.
		m.cache.RemoveManaged([]certmagic.SubjectIssuer{{Subject: host}})
		if ctx.Err() != nil {
			return
		}
		var outcome Outcome
		pause := time.Hour
		pair, _ := m.Certificate(ctx, host)
		if parsed, err := tls.X509KeyPair([]byte(pair.Chain), []byte(pair.Key)); err == nil {
			outcome.Until = parsed.Leaf.NotAfter
			pause = min(pause, max(time.Second, parsed.Leaf.NotAfter.Sub(parsed.Leaf.NotBefore)/20))
		}
		if err != nil {
			slog.Warn("cannot get a certificate", "host", host, "error", err)
			outcome.Failure, pause, afterFailure = err.Error(), afterFailure, min(3*afterFailure, longestPause)
		} else {
			afterFailure = firstPause
		}
		watch.Put(&m.Outcomes, host, outcome)
		if !watch.Wait(ctx, pause) {
			return
		}
	}
}
