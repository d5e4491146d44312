package management

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// routine are the calls by which nodes keep the cluster going, and questions that are sent as a POST.
var routine = []string{
	wire.RouteCheckIn, wire.RouteCredentials, wire.RouteCard, wire.RouteSyncVolumes, wire.RouteTokens, wire.RouteRemember, wire.RouteImagePlatforms,
	wire.RouteSyncImages, wire.RouteMakeVolume, wire.RouteRestic, wire.RouteOutage, wire.RouteIngress, wire.RouteReportCopy,
}

// downloads give data out.
var downloads = []string{wire.RouteBackup, wire.RouteBucketFile, wire.RouteExportVolume}

// audited logs each order, and each download. So a new route is logged unless it is listed as routine.
func (s *Server) audited(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost && !slices.Contains(downloads, r.URL.Path) || slices.Contains(routine, r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}
		var call rpc.AuditEntry
		defer func() {
			if !call.Changes || errors.Is(call.Failure, rpc.ErrNotLeader) {
				return
			}
			from, _, _ := net.SplitHostPort(r.RemoteAddr)
			entry := auditlog.Entry{
				Time: time.Now(), User: "token:" + cmp.Or(call.Author, "unnamed"), From: from,
				Verb: strings.TrimPrefix(r.URL.Path, "/v1/"), Object: call.What, Result: "ok",
			}
			if call.Failure != nil {
				entry.Result = "failed"
			}
			if err := s.Audit.Append(entry); err != nil {
				slog.Warn("cannot write to the audit log", "error", err)
			}
		}()
		rpc.ServeAudited(next, w, r, &call)
	})
}
