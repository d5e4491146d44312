package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/localca"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/routes"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bench is a proxy on loopback, whose host app.local has one rule.
type bench struct {
	*Proxy
	ports     map[int]string
	authority *localca.Authority
	tls       *tls.Config
	client    *http.Client
}

func start(t *testing.T) *bench {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	b := &bench{ports: map[int]string{}, authority: must(localca.Open(must(localca.New("test", time.Now())))), tls: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "app.local"}}
	b.tls.RootCAs.AppendCertsFromPEM([]byte(b.authority.Root))
	b.Proxy = &Proxy{Listen: func(port int) (net.Listener, error) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		b.ports[port] = listener.Addr().String()
		return listener, nil
	}}
	if err := b.Start(); err != nil {
		t.Fatal(err)
	}
	b.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		TLSClientConfig: b.tls.Clone(), ForceAttemptHTTP2: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			return net.Dial("tcp", b.ports[routes.PortOf(0, strings.HasSuffix(address, ":443"))])
		},
	}}
	t.Cleanup(func() { b.client.CloseIdleConnections(); b.Stop() })
	return b
}

func (b *bench) route(action routes.Action, endpoints ...string) {
	if action.Backends == nil {
		action.Backends = []routes.Backend{{Endpoints: "app", Weight: 1}}
	}
	site := &routes.Site{Certificate: "app.local", Rules: []routes.Rule{{Match: routes.Match{Plain: true, Secure: true}, Action: action}}}
	table := &routes.Table{
		Fronts: map[int]*routes.Front{0: {Sites: map[string]*routes.Site{"app.local": site}}}, Endpoints: map[string][]netip.AddrPort{},
		Certificates: map[string]routes.KeyPair{"app.local": must(b.authority.Issue("app.local", time.Now()))},
	}
	for _, endpoint := range endpoints {
		table.Endpoints["app"] = append(table.Endpoints["app"], netip.MustParseAddrPort(endpoint))
	}
	must(0, b.Serve(table))
}

func (b *bench) call(method, url, body string, headers ...string) string {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header[name] = []string{value}
	}
	response := must(b.client.Do(request)) //nolint:bodyclose // It is closed.
	defer response.Body.Close()
	return fmt.Sprint(response.Proto, " ", response.StatusCode, " ", strings.TrimSpace(string(must(io.ReadAll(response.Body)))))
}

func backend(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAClientCannotForgeWhatTheProxySays(t *testing.T) {
	b := start(t)
	b.route(routes.Action{Request: &routes.Changes{Set: []routes.Pair{{Name: "Tenant", Value: "{env.HOME}"}}}}, backend(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Forwarded-For", "X-Real-Ip", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Port", "Tenant", "Forwarded", "X-Forwarded-Prefix", "X_real_ip", "Upgrade"} {
			_, _ = fmt.Fprint(w, r.Header[name])
		}
	}))
	forged := []string{"X-Forwarded-For: 10.0.0.1", "x-real-ip: 10.0.0.1", "X_Real_IP: 10.0.0.1", "Forwarded: for=10.0.0.1", "X-Forwarded-Proto: ftp", "X-Forwarded-Prefix: /x", "Tenant: other"}
	expect(t, b.call("GET", "https://app.local/", "", forged...), "HTTP/2.0 200 [127.0.0.1][127.0.0.1][https][app.local][443][{env.HOME}][][][][]")
	expect(t, b.call("GET", "http://app.local/", "", append(forged, "Connection: X-Real-Ip, X-Forwarded-For, Tenant, Upgrade", "Upgrade: h2c")...), "HTTP/1.1 200 [127.0.0.1][127.0.0.1][http][app.local][80][{env.HOME}][][][][]")
}

func TestWhatGoesToNoBackend(t *testing.T) {
	b := start(t)
	b.route(routes.Action{})
	expect(t, b.call("GET", "http://app.local/", ""), "HTTP/1.1 503")
	expect(t, b.call("GET", "http://other.local/", ""), "HTTP/1.1 404")
	expect(t, b.call("GET", "http://app.local/admin/%2e%2e/open", ""), "HTTP/1.1 400")
	expect(t, b.call("GET", "http://app.local/open/..;/admin", ""), "HTTP/1.1 400")
	conn := must(net.Dial("tcp", b.ports[routes.PortOf(0, false)]))
	defer conn.Close()
	must(io.WriteString(conn, "GET x:http://app.local/admin HTTP/1.1\r\nHost: app.local\r\n\r\n"))
	expect(t, must(bufio.NewReader(conn).ReadString('\n')), "HTTP/1.1 400")
	b.route(routes.Action{ToHTTPS: true, Backends: []routes.Backend{{Weight: 1}}})
	expect(t, b.call("POST", "http://app.local/", "kept"), "HTTP/2.0 500")
	b.route(routes.Action{Allow: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	expect(t, b.call("GET", "http://app.local/", "", "X-Forwarded-For: 10.0.0.1"), "HTTP/1.1 403")
}

func TestARequestGoesOnToTheNextEndpoint(t *testing.T) {
	b, dead := start(t), must(net.Listen("tcp", "127.0.0.1:0"))
	live := backend(t, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(must(io.ReadAll(r.Body))) })
	must(0, dead.Close())
	b.route(routes.Action{}, dead.Addr().String(), live)
	for range 20 {
		expect(t, b.call("POST", "http://app.local/", "whole"), "HTTP/1.1 200 whole")
	}
}

func TestABackendWithTLS(t *testing.T) {
	b := start(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
	defer server.Close()
	b.route(routes.Action{Backends: []routes.Backend{{Endpoints: "app", Protocol: routes.HTTPS, Weight: 1}}}, server.Listener.Addr().String())
	expect(t, b.call("GET", "http://app.local/", ""), "HTTP/1.1 200 app.local")
}

func TestStreamsOutlastTheirRoute(t *testing.T) {
	b, events := start(t), make(chan string)
	checks, calls := health.NewServer(), grpc.NewServer()
	healthv1.RegisterHealthServer(calls, checks)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/socket":
			conn, buffered, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
		case "/events":
			w.Header().Set("Content-Type", "text/event-stream")
			for event, open := "first", true; open; event, open = <-events {
				_, _ = fmt.Fprintln(w, event)
				_ = http.NewResponseController(w).Flush()
			}
		default:
			calls.ServeHTTP(w, r)
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	defer close(events)
	b.route(routes.Action{}, server.Listener.Addr().String())
	secure := b.ports[routes.PortOf(0, true)]

	socket := must(tls.Dial("tcp", secure, b.tls))
	defer socket.Close()
	must(io.WriteString(socket, "GET /socket HTTP/1.1\r\nHost: app.local\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"))
	echoes := bufio.NewReader(socket)
	expect(t, must(http.ReadResponse(echoes, nil)).Status, "101") //nolint:bodyclose // It has none.
	response := must(b.client.Get("https://app.local/events"))    //nolint:bodyclose // It is closed.
	defer response.Body.Close()
	stream := bufio.NewReader(response.Body)
	expect(t, must(stream.ReadString('\n')), "first")
	conn := must(grpc.NewClient("passthrough:///"+secure, grpc.WithTransportCredentials(credentials.NewTLS(b.tls)), grpc.WithNoProxy()))
	defer conn.Close()
	watching := must(healthv1.NewHealthClient(conn).Watch(t.Context(), new(healthv1.HealthCheckRequest)))
	expect(t, must(watching.Recv()).GetStatus().String(), "SERVING")
	_, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: "other"})
	expect(t, fmt.Sprint(err), "rpc error: code = NotFound")

	must(0, b.Serve(new(routes.Table)))
	expect(t, b.call("GET", "https://app.local/events", ""), "HTTP/2.0 404")
	must(io.WriteString(socket, "ping\n"))
	expect(t, must(echoes.ReadString('\n')), "ping")
	events <- "second"
	expect(t, must(stream.ReadString('\n')), "second")
	checks.Shutdown()
	expect(t, must(watching.Recv()).GetStatus().String(), "NOT_SERVING")
}

func TestADeadEndpointIsPassedOverUnlessAllAre(t *testing.T) {
	var a avoided
	now, all := time.Now(), []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:80"), netip.MustParseAddrPort("192.0.2.2:80")}
	a.add(all[0], now)
	expect(t, a.choose(all, 0, now).String(), "192.0.2.2")
	expect(t, a.choose(all[:1], 1, now).String(), "192.0.2.1")
	expect(t, a.choose(all, 0, now.Add(2*avoidFor)).String(), "192.0.2.1")
}
