package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

const (
	maxForm = 4 << 10
	// ticketLasts is enough for a browser to start.
	ticketLasts = time.Minute
)

// guard lets in only a browser on this machine that has the key. That is in the
// path, since a cookie would also go to every other server on loopback.
type guard struct {
	key, ticket string
	ticketUsed  atomic.Bool
	issued      time.Time
	next        http.Handler
}

func newGuard(next http.Handler) *guard {
	key := strings.ToLower(rand.Text())
	return &guard{key: key, ticket: strings.ToLower(rand.Text()), issued: time.Now(), next: http.StripPrefix("/"+key, next)}
}

func (g *guard) paths() (lasting, once string) { return "/" + g.key + "/", "/" + g.ticket }

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range map[string]string{
		"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		// With no-referrer, a form would come with the origin "null".
		"Referrer-Policy": "same-origin",
	} {
		w.Header().Set(name, value)
	}
	given, _, hasPage := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	is := func(secret string) bool { return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1 }
	// Any port passes, for a tunnel by SSH. Another name may be a stranger's that resolves to loopback.
	host, origin := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Origin")
	switch {
	case host != "127.0.0.1" && host != "localhost":
		http.Error(w, "The dashboard answers only under 127.0.0.1.", http.StatusForbidden)
	case origin != "http://"+r.Host && (origin != "" || r.Method != http.MethodGet):
		http.Error(w, "The dashboard takes no request from another page.", http.StatusForbidden)
	case is(g.ticket) && time.Since(g.issued) < ticketLasts && g.ticketUsed.CompareAndSwap(false, true), is(g.key) && !hasPage:
		http.Redirect(w, r, "/"+g.key+"/", http.StatusSeeOther)
	case is(g.ticket) && g.ticketUsed.Load():
		http.Error(w, "This link has been used already. If that was not you, end `nodeinit ui` at once.", http.StatusForbidden)
	case !is(g.key):
		http.Error(w, "Open the whole URL that `nodeinit ui` has printed. Each run has a new one.", http.StatusForbidden)
	default:
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		g.next.ServeHTTP(w, r)
	}
}
