package management

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

var callerID = cluster.IDOf(nodeKey.Public().(ed25519.PublicKey))

func guarded() *Server {
	return &Server{Keys: keyring(fullToken), Self: new(watch.Value[wire.Report]), Assignment: new(watch.Value[wire.Assignment]), Reached: new(watch.Value[bool])}
}

func removeCaller(s *Server) {
	watchtest.Cell(s.Assignment).Set(wire.Assignment{Revoked: cluster.Revocations{Nodes: map[cluster.NodeID]string{callerID: "pi"}}})
}

func replaceToken(s *Server) {
	if err := s.Keys.Set(pki.Tokens{All: []string{fullToken, pki.NewToken()}, Phase: pki.Alone}); err != nil {
		panic(err)
	}
}

// calling returns a call on a connection that was made with the first token.
func calling(ctx context.Context, route, serverName string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, route, nil)
	leaf := must(keyring(fullToken).ManagementTLS(nodeKey)).Certificates[0].Certificate[0]
	r.TLS = &tls.ConnectionState{ServerName: serverName, PeerCertificates: []*x509.Certificate{must(x509.ParseCertificate(leaf))}}
	return r
}

func TestWhoGetsPastTheGuard(t *testing.T) {
	const served = "served"
	for name, test := range map[string]struct {
		change                  func(*Server)
		route, serverName, want string
	}{
		"a node":                           {func(*Server) {}, wire.RouteTunnel, "", served},
		"a removed node":                   {removeCaller, wire.RouteTunnel, "", rpc.ErrRevoked.Reason},
		"a removed node's credentials":     {removeCaller, wire.RouteCredentials, "", rpc.ErrRevoked.Reason},
		"a removed node's check-in":        {removeCaller, wire.RouteCheckIn, "", served},
		"an old token":                     {replaceToken, wire.RouteNode, "", pki.ErrForeignPeer.Error()},
		"an old token that catches up":     {replaceToken, wire.RouteTokens, wire.CatchUpName, served},
		"an old token that only claims to": {replaceToken, wire.RouteBackup, wire.CatchUpName, pki.ErrForeignPeer.Error()},
	} {
		s, answer := guarded(), httptest.NewRecorder()
		test.change(s)
		s.guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(served)) })).ServeHTTP(answer, calling(t.Context(), test.route, test.serverName))
		if got := answer.Body.String(); !strings.Contains(got, test.want) || (answer.Code == http.StatusOK) != (test.want == served) {
			t.Errorf("%s: got %d and %s", name, answer.Code, got)
		}
	}
}

func TestAnOldTokenConnectsOnlyToCatchUp(t *testing.T) {
	s := guarded()
	replaceToken(s)
	for _, kept := range []bool{false, true} {
		s.MayCatchUp = func(id cluster.NodeID) bool { return kept && id == callerID }
		for _, name := range []string{"", wire.CatchUpName} {
			if err := s.verify(*calling(t.Context(), "/", name).TLS); (err == nil) != (kept && name != "") {
				t.Errorf("kept is %t, and the name %q: %v", kept, name, err)
			}
		}
	}
}

func TestALongCallEndsWithItsCallersRight(t *testing.T) {
	for name, shutOut := range map[string]func(*Server){"a removal": removeCaller, "a rotation": replaceToken} {
		synctest.Test(t, func(t *testing.T) {
			s := guarded()
			ended := watchtest.Run(t, func(ctx context.Context) error {
				s.guard(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })).ServeHTTP(httptest.NewRecorder(), calling(ctx, wire.RouteTunnel, ""))
				return nil
			})
			synctest.Wait()
			watchtest.Cell(s.Assignment).Set(wire.Assignment{Revoked: cluster.Revocations{Nodes: map[cluster.NodeID]string{"other": "pi"}}})
			if synctest.Wait(); len(ended) > 0 {
				t.Fatal("another node's removal ended it")
			}
			shutOut(s)
			if synctest.Wait(); len(ended) == 0 {
				t.Errorf("it outlasts %s", name)
			}
		})
	}
}
