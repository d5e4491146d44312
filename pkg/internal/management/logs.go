package management

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/journal"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// logRoutes answer for this node alone.
func (s *Server) logRoutes() map[string]http.Handler {
	return map[string]http.Handler{
		wire.RouteLogs:   rpc.Stream(s.logs),
		wire.RouteSystem: rpc.Output(s.Journal.Inspect),
	}
}

func (s *Server) logs(ctx context.Context, query url.Values, to io.Writer) error {
	lines, _ := strconv.Atoi(query.Get("lines")) // Without a number, all are sent.
	if query.Get("unit") == auditlog.Name {
		return s.Audit.Copy(ctx, to, lines, query.Has("follow"))
	}
	err := s.Journal.Copy(ctx, to, journal.Selection{Unit: query.Get("unit"), Lines: lines, Previous: query.Has("previous"), Follow: query.Has("follow")})
	if errors.Is(err, journal.ErrNoUnit) {
		return rpc.BadRequest("%v", err)
	}
	return err
}
