package revoked

import (
	"context"
	"crypto/x509"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Connections is a listener that hangs up on revoked callers. A watch or a shell is authenticated only as it begins.
type Connections struct {
	net.Listener
	List *List

	open sync.Map
}

type ends struct{ local, remote string }

type connection struct {
	net.Conn
	all  *Connections
	cert atomic.Pointer[x509.Certificate]
}

// Accept notes a connection until it is closed.
func (c *Connections) Accept() (net.Conn, error) {
	accepted, err := c.Listener.Accept()
	if err != nil {
		return nil, err
	}
	conn := &connection{Conn: accepted, all: c}
	c.open.Store(conn.ends(), conn)
	return conn, nil
}

func (c *connection) ends() ends { return ends{c.LocalAddr().String(), c.RemoteAddr().String()} }

func (c *connection) Close() error {
	c.all.open.CompareAndDelete(c.ends(), c)
	return c.Conn.Close()
}

// Noting learns from each request whose connection it is. One that is void already is left to get its refusal.
func (c *Connections) Noting(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if local, served := r.Context().Value(http.LocalAddrContextKey).(net.Addr); served && r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
			found, _ := c.open.Load(ends{local.String(), r.RemoteAddr})
			if conn, open := found.(*connection); open && conn.cert.Load() == nil && !voids(c.List.current(), r.TLS.PeerCertificates[0]) {
				conn.cert.Store(r.TLS.PeerCertificates[0])
			}
		}
		next.ServeHTTP(w, r)
	})
}

// Watch hangs up within a second, until ctx ends.
func (c *Connections) Watch(ctx context.Context) {
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if cutoffs := c.List.current(); len(cutoffs) > 0 {
			for _, found := range c.open.Range {
				conn := found.(*connection)
				if cert := conn.cert.Load(); cert != nil && voids(cutoffs, cert) {
					_ = conn.Close()
				}
			}
		}
	}
}
