package cache

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

// site is a cache whose API server gives the answer that a test has set.
type site struct {
	*testing.T
	server
	code     int
	body     string
	starting bool
}

func newSite(t *testing.T) *site {
	s := &site{T: t}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" && !s.starting {
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(s.code)
		_, _ = io.WriteString(w, s.body)
	}))
	t.Cleanup(api.Close)
	address, err := url.Parse(api.URL)
	transport := &http.Transport{}
	s.config.Listen = netip.MustParseAddrPort("241.0.0.1:6445")
	s.uplink = &uplink{server: address, transports: map[caller]*http.Transport{kubelet: transport, kubeProxy: transport, stranger: transport}}
	s.open(t.TempDir())
	s.must(err)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) open(dir string) {
	var err error
	s.store, err = openStore(dir, sizeLimit)
	s.must(err)
}

// ask takes "[METHOD] PATH", and returns "CODE BODY".
func (s *site) ask(who caller, request string) string {
	s.Helper()
	words := append([]string{http.MethodGet}, strings.Fields(request)...)
	r, err := http.NewRequestWithContext(s.Context(), words[len(words)-2], words[len(words)-1], http.NoBody)
	s.must(err)
	response, err := s.proxyFor(who).RoundTrip(r)
	s.must(err)
	body, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (s *site) online(who caller, request string, code int, body ...string) string {
	s.Helper()
	s.code, s.body = code, strings.Join(body, "\n")
	s.uplink.up.Set(true)
	return s.ask(who, request)
}

func (s *site) offline(who caller, request string) string {
	s.Helper()
	s.uplink.up.Set(false)
	return s.ask(who, request)
}

func (s *site) expect(got, want string) {
	s.Helper()
	if !strings.Contains(got, want) {
		s.Errorf("got %s, want %s", got, want)
	}
}

func object(name string, version int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"resourceVersion":"%d","uid":"uid-%s"}}`, name, version, name)
}

func listOf(version int, items ...string) string {
	return fmt.Sprintf(`{"kind":"List","metadata":{"resourceVersion":"%d"},"items":[%s]}`, version, strings.Join(items, ","))
}

func happened(what, object string) string {
	return fmt.Sprintf(`{"type":%q,"object":%s}`, what, object)
}
