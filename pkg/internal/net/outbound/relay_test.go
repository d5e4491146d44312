package outbound

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

// relayTo returns a relay for which every name but refused.example.com leads to a server.
func relayTo(t *testing.T, server *httptest.Server, proxy Proxy) *Relay {
	t.Helper()
	transport := Transport(nil, proxy)
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "refused.") {
			return nil, ErrForbiddenAddress
		} else if !strings.HasPrefix(address, "127.0.0.1:") {
			address = server.Listener.Addr().String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	relay, err := StartRelay(t.Context(), transport)
	if err != nil {
		t.Fatal(err)
	}
	return relay
}

func getThrough(t *testing.T, server *httptest.Server, proxy, target string) string {
	t.Helper()
	transport := server.Client().Transport.(*http.Transport).Clone()
	transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(proxy) }
	defer transport.CloseIdleConnections()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, target, nil)
	answer, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return answer.Status + " " + string(body)
}

func TestARelayConnectsAsItsTransportWould(t *testing.T) {
	for scheme, start := range map[string]func(http.Handler) *httptest.Server{"http": httptest.NewServer, "https": httptest.NewTLSServer} {
		t.Run(scheme, func(t *testing.T) {
			server := start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/away" {
					http.Redirect(w, r, scheme+"://refused.example.com/", http.StatusFound)
					return
				}
				_, _ = fmt.Fprintf(w, "%s%s.", r.Host, r.Header.Get("Proxy-Authorization"))
			}))
			defer server.Close()
			expect := func(proxy, path, want string) {
				t.Helper()
				if got := getThrough(t, server, proxy, scheme+"://example.com"+path); !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}
			relay := relayTo(t, server, Proxy{})
			expect(relay.URL, "/", "200 OK example.com.")
			_, withoutLogin, _ := strings.Cut(relay.URL, "@")
			expect("http://"+withoutLogin, "/", "Proxy Authentication Required")

			// The first relay now stands in for the seed's proxy.
			expect(relayTo(t, server, Proxy{URL: relay.URL}).URL, "/", "200 OK example.com.")
			unknown := relayTo(t, server, Proxy{URL: "http://me:wrong@" + withoutLogin})
			if got := fmt.Sprint(getThrough(t, server, unknown.URL, scheme+"://example.com"), unknown.TakeFailure()); !strings.Contains(got, "407") {
				t.Errorf("a wrong login to the proxy gives %q", got)
			}
			expect(relayTo(t, server, Proxy{URL: "http://me:wrong@" + withoutLogin, NoProxy: []string{"example.com"}}).URL, "/", "200 OK")

			expect(relay.URL, "/away", "Bad Gateway")
			if first, second := relay.TakeFailure(), relay.TakeFailure(); !errors.Is(first, ErrForbiddenAddress) || second != nil {
				t.Errorf("the failures are %v and %v", first, second)
			}
		})
	}
}
