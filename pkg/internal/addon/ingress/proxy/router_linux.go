package proxy

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// exchange is one request on its way through Caddy.
type exchange struct {
	table  *routes.Table
	front  *routes.Front
	client netip.Addr

	rule    *routes.Rule
	backend routes.Backend
	// attempt starts at random, and counts up, so that another try goes to another endpoint.
	attempt int
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// router is a handler of Caddy's that looks a request up, and passes it to Caddy's reverse proxy.
type router struct {
	forward *reverseproxy.Handler
	avoided avoided
}

func init() { caddy.RegisterModule(new(router)) }

// CaddyModule names it.
func (*router) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.nodeinit", New: func() caddy.Module { return new(router) }}
}

// Provision sets up one reverse proxy for all routes. That tries again only what was never sent, or is a GET.
func (h *router) Provision(ctx caddy.Context) error {
	backends, err := newTransports(ctx, &h.avoided)
	if err != nil {
		return err
	}
	h.forward = &reverseproxy.Handler{Transport: backends, DynamicUpstreams: h, LoadBalancing: &reverseproxy.LoadBalancing{Retries: 3}}
	return h.forward.Provision(ctx)
}

// GetUpstreams is asked before each try.
func (h *router) GetUpstreams(r *http.Request) ([]*reverseproxy.Upstream, error) {
	e := exchangeOf(r.Context())
	e.attempt++
	return []*reverseproxy.Upstream{{Dial: h.avoided.choose(e.table.Endpoints[e.backend.Endpoints], e.attempt, time.Now()).String()}}, nil
}

// ServeHTTP answers what goes to no backend.
func (h *router) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	w.Header().Del("Server") // The backend's stays.
	e := exchangeOf(r.Context())
	status, why := e.route(r)
	switch {
	case status == 0:
		return h.forward.ServeHTTP(w, r, next)
	case status/100 == 3:
		e.rule.Response.Apply(w.Header())
		http.Redirect(w, r, why, status)
	default:
		http.Error(w, why, status)
	}
	return nil
}

// route returns the status 0 if it has chosen a backend. For a redirect, why is where to.
func (e *exchange) route(r *http.Request) (status int, why string) {
	// A backend may read either otherwise than a rule does.
	if r.URL.Opaque != "" || routes.HasDots(r.URL.Path) {
		return http.StatusBadRequest, `The target is no path, or has a segment "." or "..".`
	}
	// That would be a tunnel for further requests, which no rule would see.
	if strings.Contains(strings.ToLower(strings.Join(r.Header["Upgrade"], ",")), "h2") {
		r.Header.Del("Upgrade")
	}
	// Nobody can claim what the proxy vouches for.
	for name := range r.Header {
		if strings.HasPrefix(name, "X-Forwarded-") || name == "Forwarded" || name == "X-Real-Ip" {
			delete(r.Header, name)
		}
	}
	switch e.rule = e.front.Find(r); {
	case e.rule == nil:
		return http.StatusNotFound, "No Ingress or HTTPRoute has this host and path."
	case !e.table.Admits(e.rule, r.Host, e.client):
		return http.StatusForbidden, "This route is not open to your address."
	case e.rule.Status != 0:
		return e.rule.Status, "This route is closed. Its events or its status say why."
	case e.rule.ToHTTPS && r.TLS == nil:
		return http.StatusPermanentRedirect, routes.Redirect{Scheme: "https"}.Location(r, "")
	case e.rule.Redirect != nil:
		return e.rule.Redirect.Status, e.rule.Redirect.Location(r, e.rule.Path)
	}
	switch e.backend, e.attempt = e.rule.Choose(rand.IntN), rand.IntN(1<<20); {
	case e.backend.Endpoints == "":
		return http.StatusInternalServerError, "This route has no Service. Its events or its status say why."
	case len(e.table.Endpoints[e.backend.Endpoints]) == 0:
		return http.StatusServiceUnavailable, "This route's Service has no pod that is ready."
	}
	return 0, ""
}
