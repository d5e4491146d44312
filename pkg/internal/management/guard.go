package management

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// currentTLS returns what gives the configuration for the tokens that count at the moment.
func (s *Server) currentTLS() func() (*tls.Config, error) {
	var (
		mu       sync.Mutex
		config   *tls.Config
		configOf pki.Standing
	)
	return func() (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if standing := s.Keys.Standing().Get(); standing != configOf {
			next, err := s.Keys.ManagementTLS(s.Key)
			if err != nil {
				return nil, err
			}
			next.VerifyConnection = s.verify
			config, configOf = next, standing
		}
		return config, nil
	}
}

func (s *Server) verify(connection tls.ConnectionState) error {
	_, err := s.Keys.Identify(connection)
	if id, noID := pki.IDOf(connection); noID == nil && connection.ServerName == wire.CatchUpName && s.MayCatchUp != nil && s.MayCatchUp(id) {
		return nil
	}
	return err
}

// admit judges each call anew, since a connection can outlast its token and its node's membership.
func (s *Server) admit(r *http.Request) error {
	caller, err := s.Keys.Identify(*r.TLS)
	switch {
	case r.URL.Path == wire.RouteTokens && r.TLS.ServerName == wire.CatchUpName:
		return nil
	case err != nil:
		return &rpc.Refusal{Status: http.StatusForbidden, Reason: err.Error()}
	case !isShort(r) && s.Assignment.Get().Revoked.Removes(caller.ID):
		return rpc.ErrRevoked
	case caller.ID != s.Self.Get().ID:
		s.Reached.Set(true)
	}
	return nil
}

// isShort is true of the calls that every node makes all the time, a removed one too. They end within seconds.
func isShort(r *http.Request) bool {
	return r.URL.Path == wire.RouteNode || r.URL.Path == wire.RouteCheckIn
}

// guard refuses whom admit does, and ends a call such as a tunnel or a log when its caller would no longer get in.
func (s *Server) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.admit(r); err != nil {
			w.Header().Set("Connection", "close")
			rpc.Refuse(w, err)
			return
		}
		if isShort(r) {
			next.ServeHTTP(w, r)
			return
		}
		ctx, end := context.WithCancel(r.Context())
		defer end()
		go func() {
			defer end()
			for {
				_, rotated := s.Keys.Standing().Watch()
				_, assigned := s.Assignment.Watch()
				if s.admit(r) != nil || !watch.Wait(ctx, time.Hour, rotated, assigned) {
					return
				}
			}
		}()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}
