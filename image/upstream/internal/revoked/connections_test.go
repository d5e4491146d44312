package revoked

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

// caller is a listener, and the one connection that it accepts.
type caller struct {
	net.Listener
	net.Conn
	port   int
	closed chan struct{}
}

func (c *caller) Accept() (net.Conn, error) { return c, nil }
func (c *caller) LocalAddr() net.Addr       { return &net.TCPAddr{Port: 6443} }
func (c *caller) RemoteAddr() net.Addr      { return &net.TCPAddr{Port: c.port} }

func (c *caller) Close() error {
	c.closed <- struct{}{}
	return nil
}

func TestARevokedCallerIsHungUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := &Connections{List: &List{Path: filepath.Join(t.TempDir(), "revoked.json")}}
		go all.Watch(t.Context())
		connect := func(port int, certs ...*x509.Certificate) *caller {
			c := &caller{port: port, closed: make(chan struct{}, 9)}
			all.Listener = c
			if _, err := all.Accept(); err != nil {
				t.Fatal(err)
			}
			r := httptest.NewRequestWithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, c.LocalAddr()), http.MethodGet, "/", nil)
			r.RemoteAddr, r.TLS = c.RemoteAddr().String(), &tls.ConnectionState{PeerCertificates: certs}
			all.Noting(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
			return c
		}
		kim, lee, pod := connect(1, fromLeader("kim", "7")), connect(2, fromLeader("lee", "7")), connect(3)
		replace(t, all.List, `{"kim": {"serial": 8}}`)
		late := connect(4, fromLeader("kim", "7"))
		time.Sleep(2 * time.Second)
		synctest.Wait()
		if len(kim.closed) != 1 || len(lee.closed)+len(pod.closed) > 0 {
			t.Errorf("it hung up on kim %d times, on lee %d and on a pod %d", len(kim.closed), len(lee.closed), len(pod.closed))
		}
		if len(late.closed) > 0 {
			t.Error("one that came after the revocation cannot read its refusal")
		}
	})
}
