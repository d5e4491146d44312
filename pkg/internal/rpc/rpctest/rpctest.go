// Package rpctest is a LAN in memory, on which the real transport runs under testing/synctest.
package rpctest

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// LAN has the machines of one cluster.
type LAN struct {
	// Full and Worker are the keys of its two tokens.
	Full, Worker *pki.Keyring

	t         *testing.T
	mu        sync.Mutex
	listeners map[netip.Addr]*listener
}

// New returns a LAN on which nobody answers yet.
func New(t *testing.T) *LAN {
	l := &LAN{t: t, listeners: map[netip.Addr]*listener{}}
	var err error
	l.Full, err = pki.NewKeyring("home", pki.NewToken())
	l.must(err)
	l.Worker, err = pki.NewKeyring("home", l.Full.WorkerToken())
	l.must(err)
	return l
}

func (l *LAN) must(err error) {
	if err != nil {
		l.t.Helper()
		l.t.Fatal(err)
	}
}

func (l *LAN) newIdentity() ed25519.PrivateKey {
	_, key, err := ed25519.GenerateKey(nil)
	l.must(err)
	return key
}

// Client returns that of a new machine.
func (l *LAN) Client(keys *pki.Keyring) *rpc.Client {
	client, err := rpc.NewClient(keys, l.newIdentity(), l.dial)
	l.must(err)
	return client
}

func (l *LAN) dial(_ context.Context, _, address string) (net.Conn, error) {
	l.mu.Lock()
	server := l.listeners[netip.MustParseAddrPort(address).Addr()]
	l.mu.Unlock()
	if server == nil {
		return nil, syscall.EHOSTUNREACH
	}
	near, far := net.Pipe()
	select {
	case server.calls <- far:
		return near, nil
	case <-server.closed:
		return nil, syscall.EHOSTUNREACH
	}
}

// Serve has a new machine answer every route at an address, until it is switched off or the test ends.
func (l *LAN) Serve(address netip.Addr, keys *pki.Keyring, handler http.Handler) (switchOff func()) {
	config, err := keys.ManagementTLS(l.newIdentity())
	l.must(err)
	port := &listener{calls: make(chan net.Conn), closed: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.listeners[address] = port
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)} //nolint:gosec // Only the test calls it.
	go func() { _ = server.Serve(tls.NewListener(port, config)) }()
	switchOff = func() { _ = server.Close() }
	l.t.Cleanup(switchOff)
	return switchOff
}

type listener struct {
	calls  chan net.Conn
	closed chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.calls:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close is called once, by the http.Server.
func (l *listener) Close() error {
	close(l.closed)
	return nil
}

func (*listener) Addr() net.Addr { return &net.TCPAddr{} }
