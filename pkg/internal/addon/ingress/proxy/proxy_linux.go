// Package proxy runs Caddy on a table of routes.
//
// Caddy's configuration is a constant. Loading another would close WebSockets and idle connections, and Caddy would
// read braces in a user's text as placeholders. So the routes are data, which one handler looks up.
package proxy

import (
	"context"
	"crypto/tls"
	_ "embed"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	_ "github.com/caddyserver/caddy/v2/modules/caddyevents" // The reverse proxy needs it.
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
)

// The handler has no log, for which Caddy would encode every request. The server logs its errors, five a minute of each kind.
//
//go:embed caddy.json
var configuration []byte

const (
	// stopTimeout is for the requests under way.
	stopTimeout    = 10 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 128 << 10
)

// Proxy serves the last table that it was given.
type Proxy struct {
	// Listen opens a port of the node.
	Listen func(port int) (net.Listener, error)

	caddy   http.Handler
	current atomic.Pointer[served]
	// mu guards servers, which are by port. One stays once it is open, since its front's number is soon used again.
	mu      sync.Mutex
	servers map[int]*http.Server
}

type served struct {
	*routes.Table
	// certificates are parsed as they are first asked for.
	certificates map[string]func() (tls.Certificate, error)
}

func (s *served) front(number int) *routes.Front {
	if front := s.Fronts[number]; front != nil {
		return front
	}
	return new(routes.Front)
}

// Start sets Caddy up, of which a process has one.
func (p *Proxy) Start() error {
	if err := caddy.Load(configuration, true); err != nil {
		return err
	}
	app, err := caddy.ActiveContext().App("http")
	if err == nil {
		p.caddy, p.servers = app.(*caddyhttp.App).Servers["ingress"], map[int]*http.Server{}
	}
	return err
}

// Serve changes over to a table. What is under way ends by the one that it began with.
func (p *Proxy) Serve(table *routes.Table) (failure error) {
	next := &served{table, map[string]func() (tls.Certificate, error){}}
	for name, pair := range table.Certificates {
		next.certificates[name] = sync.OnceValues(func() (tls.Certificate, error) { return tls.X509KeyPair([]byte(pair.Chain), []byte(pair.Key)) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.Store(next)
	for front := range table.Fronts {
		failure = errors.Join(failure, p.open(front, false), p.open(front, true))
	}
	return failure
}

func (p *Proxy) open(front int, secure bool) error {
	port := routes.PortOf(front, secure)
	if p.servers[port] != nil {
		return nil
	}
	listener, err := p.Listen(port)
	if err != nil {
		return err
	}
	listener = limit.Ingress.Listener(listener)
	server := &http.Server{
		ConnState: trustOnRequest, ReadHeaderTimeout: limit.Ingress.Greeting, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, Protocols: new(http.Protocols),
		ErrorLog: log.New(io.Discard, "", 0), // Every scan and every browser without the root would wear the disk.
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s := p.current.Load()
			client, _ := netip.ParseAddrPort(r.RemoteAddr) // It is TCP.
			e := &exchange{table: s.Table, front: s.front(front), client: client.Addr().Unmap()}
			p.caddy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, e)))
		}),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			s := p.current.Load()
			parse := s.certificates[s.front(front).CertificateFor(routes.HostOf(hello.ServerName))]
			if parse == nil {
				parse = s.certificates[""]
			}
			if parse == nil {
				return nil, errors.New("there is no certificate")
			}
			certificate, err := parse()
			return &certificate, err
		}},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(secure)
	server.Protocols.SetUnencryptedHTTP2(!secure)
	p.servers[port] = server
	go func() {
		// Either ends only with Stop.
		if secure {
			_ = server.ServeTLS(listener, "", "")
		} else {
			_ = server.Serve(listener)
		}
	}()
	return nil
}

// trustOnRequest keeps a flood of connections that say nothing from displacing those in use.
func trustOnRequest(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if counted, ok := conn.(*limit.Conn); ok && state == http.StateActive {
		counted.Trust()
	}
}

// Stop lets the requests under way end.
func (p *Proxy) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	var stopping sync.WaitGroup
	for _, server := range p.servers {
		stopping.Go(func() { _ = server.Shutdown(ctx) }) // What lasts longer ends with the process.
	}
	stopping.Wait()
}
