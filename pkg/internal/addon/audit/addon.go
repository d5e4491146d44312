// Package audit takes the API server's audit events, and keeps a line of each in the node's audit log.
package audit

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
)

// Addon declares it.
var Addon = addon.Addon{Controller: func(_ context.Context, c addon.Controllers) error {
	c.Webhooks.Handle("POST "+component.AuditPath, sink(auditlog.Dir))
	return nil
}}

type sink auditlog.Log

func (s sink) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var events auditv1.EventList
	if err := json.NewDecoder(r.Body).Decode(&events); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var entries []auditlog.Entry
	for _, event := range events.Items {
		if entry, counts := entryOf(event); counts {
			entries = append(entries, entry)
		}
	}
	if err := auditlog.Log(s).Append(entries...); err != nil {
		slog.Warn("cannot write to the audit log", "error", err)
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// entryOf takes neither the query, which holds a shell's arguments, nor a refusal's message, which may quote a value.
func entryOf(event auditv1.Event) (_ auditlog.Entry, counts bool) {
	uri, err := url.ParseRequestURI(event.RequestURI)
	if err != nil {
		uri = new(url.URL)
	}
	entry := auditlog.Entry{Time: event.RequestReceivedTimestamp.Time, User: event.User.Username, Verb: event.Verb, Object: uri.Path, Result: "ok"}
	if event.ImpersonatedUser != nil {
		entry.User += " as " + event.ImpersonatedUser.Username
	}
	// The others are from headers, which the caller writes.
	if len(event.SourceIPs) > 0 {
		entry.From = event.SourceIPs[len(event.SourceIPs)-1]
	}
	streams := event.Verb == "watch"
	if ref := event.ObjectRef; ref != nil {
		entry.Object = path.Join(strings.TrimSuffix(ref.Resource+"."+ref.APIGroup, "."), ref.Namespace, ref.Name, ref.Subresource)
		streams = streams || slices.Contains([]string{"exec", "attach", "portforward"}, ref.Subresource)
	}
	if status := event.ResponseStatus; status != nil && status.Code >= http.StatusBadRequest {
		entry.Result = strings.ToLower(strings.ReplaceAll(http.StatusText(int(status.Code)), " ", "-"))
	}
	// A stream comes twice, as it starts and as it ends.
	ended := streams && event.Stage == auditv1.StageResponseComplete
	// Other requests ignore the parameter, or may take their options from the body instead.
	tried := uri.Query().Has("dryRun") && slices.Contains([]string{"create", "update", "patch"}, event.Verb) && event.ObjectRef != nil && event.ObjectRef.Subresource == ""
	return entry, !ended && !tried
}
