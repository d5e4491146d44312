package proxy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

// dialTimeout is what a request loses to an endpoint whose machine has died.
const dialTimeout = 2 * time.Second

// transports are Caddy's, one for each protocol. A WebSocket cannot go by HTTP/2, so for HTTPS there are two.
type transports struct{ plain, h2c, secure, secureUpgrades *reverseproxy.HTTPTransport }

func newTransports(ctx caddy.Context, avoid *avoided) (transports, error) {
	var failure error
	open := func(secure bool, versions ...string) *reverseproxy.HTTPTransport {
		t := &reverseproxy.HTTPTransport{
			Versions: versions, DialTimeout: caddy.Duration(dialTimeout), Compression: new(false),
			// Many servers close an idle connection after five seconds, and a request that crosses that would fail.
			KeepAlive: &reverseproxy.KeepAlive{ProbeInterval: caddy.Duration(15 * time.Second), IdleConnTimeout: caddy.Duration(4 * time.Second), MaxIdleConnsPerHost: 256},
		}
		if secure {
			t.TLS = &reverseproxy.TLSConfig{InsecureSkipVerify: true} // A pod's certificate does not name its address.
		}
		if err := t.Provision(ctx); err != nil {
			failure = err
			return nil
		}
		dial := t.Transport.DialContext
		t.Transport.Proxy = nil
		t.Transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if err == nil {
				limitSilence(conn)
			} else if endpoint, notOne := netip.ParseAddrPort(address); notOne == nil && ctx.Err() == nil {
				avoid.add(endpoint, time.Now())
			}
			return conn, err
		}
		return t
	}
	return transports{open(false, "1.1"), open(false, "h2c"), open(true, "1.1", "2"), open(true, "1.1")}, failure
}

// RoundTrip changes the request after Caddy has, so that a client's header Connection cannot take away what is set here.
func (t transports) RoundTrip(r *http.Request) (*http.Response, error) {
	e := exchangeOf(r.Context())
	r.Header["X-Real-Ip"], r.Header["X-Forwarded-Port"] = []string{e.client.String()}, []string{"80"}
	if r.TLS != nil {
		r.Header["X-Forwarded-Port"] = []string{"443"}
	}
	if e.rule.Request != nil || e.rule.Rewrite != nil {
		r = r.Clone(r.Context()) // It may be tried again.
		e.rule.Request.Apply(r.Header)
		if rewrite := e.rule.Rewrite; rewrite != nil {
			rewrite.Apply(r.URL, e.rule.Path)
			r.Host = cmp.Or(rewrite.Host, r.Host)
		}
	}
	r.URL.Scheme = "" // A request may name one, and the transport knows better.
	response, err := t.choose(r, e.backend.Protocol).RoundTrip(r)
	if err == nil {
		e.rule.Response.Apply(response.Header)
	}
	return response, err
}

func (t transports) choose(r *http.Request, protocol routes.Protocol) http.RoundTripper {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), "+")
	switch upgrade := r.Header.Get("Upgrade") != ""; {
	case protocol == routes.HTTPS && upgrade:
		return t.secureUpgrades
	case protocol == routes.HTTPS:
		return t.secure
	case !upgrade && (protocol == routes.H2C || kind == "application/grpc"):
		return t.h2c
	}
	return t.plain
}

// limitSilence ends a connection whose peer takes no data for a minute. A request to a dead machine would else wait for a quarter of an hour.
func limitSilence(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { // It works without.
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(time.Minute.Milliseconds()))
			})
		}
	}
}
