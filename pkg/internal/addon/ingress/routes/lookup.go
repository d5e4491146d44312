package routes

import (
	"cmp"
	"iter"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// HostOf returns the name in a Host header or a handshake, as sites have it.
func HostOf(text string) string {
	if host, _, err := net.SplitHostPort(text); err == nil {
		text = host
	}
	return strings.ToLower(strings.TrimSuffix(text, "."))
}

// IsLocal reports whether a host is one of multicast DNS. The names of Services are not.
func IsLocal(host string) bool {
	return strings.HasSuffix(host, ".local") && !strings.HasSuffix("."+host, "."+cluster.Domain)
}

// Patterns yields the keys of sites that take in a host, from the host itself to "".
func Patterns(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if host != "" && !yield(host) {
			return
		}
		for _, rest, more := strings.Cut(strings.TrimPrefix(host, "*."), "."); more; _, rest, more = strings.Cut(rest, ".") {
			if !yield("*." + rest) {
				return
			}
		}
		yield("")
	}
}

// sitesFor leaves out the sites of others than the host's owner.
func (f *Front) sitesFor(host string) iter.Seq2[string, *Site] {
	return func(yield func(string, *Site) bool) {
		owner := ""
		for pattern := range Patterns(host) {
			if site := f.Sites[pattern]; site != nil && (owner == "" || site.Owner == "" || site.Owner == owner) {
				if owner = cmp.Or(owner, site.Owner); !yield(pattern, site) {
					return
				}
			}
		}
	}
}

// Find returns the rule for a request, or nil.
func (f *Front) Find(r *http.Request) *Rule {
	host, owner, clean := HostOf(r.Host), "", CleanPath(r.URL.Path)
	for pattern, site := range f.sitesFor(host) {
		owner = cmp.Or(owner, site.Owner)
		deep := pattern != "" && strings.Count(host, ".") > strings.Count(pattern, ".")
		for i := range site.Rules {
			if rule := &site.Rules[i]; (owner == "" || rule.Owner == "" || rule.Owner == owner) && (!deep || !rule.OneLabel) && rule.fits(r, clean) {
				return rule
			}
		}
	}
	return nil
}

// CertificateFor returns a key of the table's, or "". A namespace's wildcard never vouches for another's host.
func (f *Front) CertificateFor(host string) string {
	owned := false
	for _, site := range f.sitesFor(host) {
		if owned = owned || site.Owner != ""; site.Certificate != "" && (!owned || site.Owner != "") {
			return site.Certificate
		}
	}
	return ""
}

// HasDots reports whether a path has a segment "." or "..", also as Windows and Java's servers read one.
func HasDots(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}

// CleanPath joins doubled slashes, as many backends do, so that they are no way around a rule.
func CleanPath(text string) string {
	clean := path.Clean(cmp.Or(text, "/"))
	if clean != "/" && strings.HasSuffix(text, "/") {
		return clean + "/"
	}
	return clean
}

func (m *Match) fits(r *http.Request, path string) bool {
	rest, under := strings.CutPrefix(path, m.Path)
	switch {
	case !under, rest != "" && (m.Exact || rest[0] != '/'), r.TLS == nil && !m.Plain, r.TLS != nil && !m.Secure, m.Method != "" && m.Method != r.Method:
		return false
	}
	return !slices.ContainsFunc(m.Headers, func(p Pair) bool { return strings.Join(r.Header.Values(p.Name), ",") != p.Value }) &&
		!slices.ContainsFunc(m.Query, func(p Pair) bool { return r.URL.Query().Get(p.Name) != p.Value })
}

// sharedRange is that of carriers' NAT, and of VPNs such as Tailscale.
var sharedRange = netip.MustParsePrefix("100.64.0.0/10")

// Admits reports whether a client may have a rule's answer. A router that forwards a port for public names must not open those under .local.
func (t *Table) Admits(rule *Rule, host string, client netip.Addr) bool {
	switch {
	case cluster.AnyContains(rule.Deny, client):
		return false
	case len(rule.Allow) > 0:
		return cluster.AnyContains(rule.Allow, client)
	}
	return !IsLocal(HostOf(host)) || client.IsPrivate() || !client.IsGlobalUnicast() || sharedRange.Contains(client) || cluster.AnyContains(t.Near, client)
}

// Choose takes a function that returns a random number below its argument. The zero Backend is none.
func (a *Action) Choose(below func(int) int) Backend {
	total := 0
	for _, b := range a.Backends {
		total += int(b.Weight)
	}
	lot := below(max(total, 1))
	for _, b := range a.Backends {
		if lot -= int(b.Weight); lot < 0 {
			return b
		}
	}
	return Backend{}
}

// Apply changes the path of a URL that has matched a prefix.
func (w Rewrite) Apply(u *url.URL, matched string) {
	switch {
	case w.Path != nil:
		u.Path, u.RawPath = *w.Path, ""
	case w.Prefix != nil:
		prefix := strings.TrimSuffix(*w.Prefix, "/")
		// A raw path that does not fit the path is not used.
		u.RawPath = prefix + strings.TrimPrefix(u.EscapedPath(), matched)
		u.Path = cmp.Or(prefix+strings.TrimPrefix(CleanPath(u.Path), matched), "/")
	}
}

// Location returns where a request that has matched a prefix is sent.
func (d Redirect) Location(r *http.Request, matched string) string {
	u := url.URL{Scheme: "http", Host: cmp.Or(d.Host, HostOf(r.Host)), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if r.TLS != nil {
		u.Scheme = "https"
	}
	u.Scheme = cmp.Or(d.Scheme, u.Scheme)
	if d.Port != 0 && d.Port != map[string]int32{"http": 80, "https": 443}[u.Scheme] {
		u.Host = net.JoinHostPort(u.Host, strconv.Itoa(int(d.Port)))
	}
	d.Apply(&u, matched)
	return u.String()
}

// Apply takes nil for no changes.
func (c *Changes) Apply(header http.Header) {
	if c == nil {
		return
	}
	for _, p := range c.Set {
		header.Set(p.Name, p.Value)
	}
	for _, p := range c.Add {
		header.Add(p.Name, p.Value)
	}
	for _, name := range c.Remove {
		header.Del(name)
	}
}
