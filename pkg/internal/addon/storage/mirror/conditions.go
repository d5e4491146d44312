package mirror

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// teller turns the volumes' states into conditions and events.
type teller struct {
	*Leader
	warner kube.Warner
	// since is when each volume was first seen out of sync.
	since map[string]time.Time
}

func (e *teller) round(ctx context.Context, t *term) {
	var degraded, unavailable []string
	var warnings []kube.Warning
	s, since, folders := t.survey(), map[string]time.Time{}, map[string]bool{}
	for _, v := range t.volumes() {
		folders[v.record.Copies[0].Folder], folders[v.record.Copies[1].Folder] = true, true
		m := s.describe(v)
		if m.State == api.MirrorInSync || m.State == api.MirrorStarting {
			continue
		}
		if since[v.name] = cmp.Or(e.since[v.name], s.now); s.now.Sub(since[v.name]) < tellAfter {
			continue
		}
		warning := kube.Warning{About: v.claim, Reason: string(health.MirrorDegraded)}
		switch m.State {
		case api.MirrorCatchingUp:
			warning.Message = fmt.Sprintf("the claim %s has one copy until the other has caught up", m.Claim)
			degraded = append(degraded, warning.Message)
		case api.MirrorOneCopy:
			warning.Message = fmt.Sprintf("the claim %s is down to one copy: %s", m.Claim, m.Why)
			degraded = append([]string{warning.Message}, degraded...)
		default:
			warning.Reason, warning.Message = string(health.MirrorUnavailable), fmt.Sprintf("no copy of the claim %s can be used: %s", m.Claim, m.Why)
			unavailable = append(unavailable, warning.Message)
		}
		warnings = append(warnings, warning)
	}
	e.since = since
	e.Degraded.Set(conditionOf(health.MirrorDegraded, degraded,
		"Its pods run on. A copy that returns catches up, and one that is gone for ten minutes is built again on another machine, if one has room."))
	e.Unavailable.Set(conditionOf(health.MirrorUnavailable, unavailable,
		"Its pods wait. Bring back the machine with the current copy. If that is gone for good, run `nodeinit volume promote` to go on with the other, or `nodeinit volume restore`."))
	if err := e.warner.Warn(ctx, t.client, warnings); err != nil {
		slog.Debug("cannot record an event", "error", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.heard, func(folder string, h hearing) bool {
		return !folders[folder] && s.now.Sub(h.at) > freshFor && s.now.Sub(h.fitAt) > freshFor
	})
}

func conditionOf(code health.Code, causes []string, remedy string) health.Condition {
	if len(causes) == 0 {
		return health.Condition{}
	}
	cause := causes[0]
	if len(causes) > 1 {
		cause += fmt.Sprintf(" (and %d more)", len(causes)-1)
	}
	return health.Condition{Code: code, Cause: health.Printable(cause), Remedy: remedy}
}
