package rpc

import (
	"context"
	"net/http"
	"net/url"
)

// Audited is a message that words itself for the audit log, without any secret. A dry run changes nothing.
type Audited interface {
	Audit() (what string, changes bool)
}

// AuditEntry is how a call went.
type AuditEntry struct {
	// Author is the caller's own word, since all operators share one token.
	Author, What string
	Changes      bool
	Failure      error
}

type auditKey struct{}

type auditWriter struct {
	http.ResponseWriter
	entry *AuditEntry
}

func (w *auditWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// ServeAudited serves a call, and fills an entry in. That is of use even if the handler panics.
func ServeAudited(next http.Handler, w http.ResponseWriter, r *http.Request, entry *AuditEntry) {
	entry.Author, _ = url.PathUnescape(r.Header.Get(authorHeader)) // What is unreadable names nobody.
	entry.What, entry.Changes = r.URL.Query().Get("image"), true
	next.ServeHTTP(&auditWriter{w, entry}, r.WithContext(context.WithValue(r.Context(), auditKey{}, entry)))
}

// Audit words the call that ctx belongs to, if that is audited.
func Audit(ctx context.Context, word func() (what string, changes bool)) {
	if entry, audited := ctx.Value(auditKey{}).(*AuditEntry); audited {
		entry.What, entry.Changes = word()
	}
}
