package outbound

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"
)

// Relay is an HTTP proxy on loopback, by which another program connects as a Transport would: it takes the
// seed's proxy, and refuses the same addresses wherever a name or a redirect leads.
type Relay struct {
	// URL has a login, since pods on the host's network share loopback.
	URL string

	transport *http.Transport
	login     string
	failure   atomic.Pointer[error]
}

// StartRelay serves until ctx ends.
func StartRelay(ctx context.Context, transport *http.Transport) (*Relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := url.URL{Scheme: "http", User: url.UserPassword("nodeinit", rand.Text()), Host: listener.Addr().String()}
	r := &Relay{URL: address.String(), transport: transport, login: basicLogin(address.User)}
	server := &http.Server{Handler: r, ReadHeaderTimeout: 15 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	context.AfterFunc(ctx, func() {
		_ = server.Close()
		transport.CloseIdleConnections()
	})
	return r, nil
}

// TakeFailure returns why a server could not be reached since the last call. The program only learns of a bad gateway.
func (r *Relay) TakeFailure() error {
	if err := r.failure.Swap(nil); err != nil {
		return *err
	}
	return nil
}

func (r *Relay) fail(w http.ResponseWriter, _ *http.Request, err error) {
	r.failure.Store(&err)
	w.WriteHeader(http.StatusBadGateway)
}

// ServeHTTP answers as a proxy.
func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch {
	case subtle.ConstantTimeCompare([]byte(request.Header.Get("Proxy-Authorization")), []byte(r.login)) != 1:
		w.WriteHeader(http.StatusProxyAuthRequired)
	case request.Method == http.MethodConnect:
		r.tunnel(w, request)
	default:
		(&httputil.ReverseProxy{Transport: r.transport, Rewrite: func(*httputil.ProxyRequest) {}, ErrorHandler: r.fail}).ServeHTTP(w, request)
	}
}

func (r *Relay) tunnel(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	server, err := r.connect(ctx, request.Host)
	if err != nil {
		r.fail(w, request, err)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // Copying fails too, if this does.
	go func() {
		_, _ = io.Copy(server, buffered)
		cancel()
	}()
	_, _ = io.Copy(client, server)
}

// connect returns a connection to host:port that closes when ctx ends.
func (r *Relay) connect(ctx context.Context, target string) (net.Conn, error) {
	proxy, err := r.transport.Proxy(&http.Request{URL: &url.URL{Scheme: "https", Host: target}})
	if err != nil {
		return nil, err
	}
	first := target
	if proxy != nil {
		first = net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), map[string]string{"http": "80", "https": "443"}[proxy.Scheme]))
	}
	raw, err := r.transport.DialContext(ctx, "tcp", first)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	if proxy == nil {
		return raw, nil
	}
	conn := raw
	if proxy.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: r.transport.TLSClientConfig.RootCAs, ServerName: proxy.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if proxy.User != nil {
		request.Header.Set("Proxy-Authorization", basicLogin(proxy.User))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	// Nothing is lost in the buffer, since in TLS the client speaks first.
	answer, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return nil, err
	}
	return conn, explainRefusal(ctx, proxy, request, answer)
}

func basicLogin(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
