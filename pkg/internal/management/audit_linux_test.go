package management

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestOrdersAreAuditedAndPollsAreNot(t *testing.T) {
	s := &Server{Audit: auditlog.Log(t.TempDir())}
	handler := s.audited(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for _, route := range []string{wire.RouteCheckIn, wire.RouteIngress, wire.RouteReboot, wire.RouteReportCopy, wire.RouteSyncVolumes, wire.RouteSyncImages} {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, route, nil))
	}
	var log strings.Builder
	if err := s.Audit.Copy(t.Context(), &log, 100, false); err != nil || strings.Count(log.String(), "\n") != 1 || !strings.Contains(log.String(), "reboot") {
		t.Errorf("got %q, %v", log.String(), err)
	}
}
