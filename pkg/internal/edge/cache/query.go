// Package cache stands between an edge node and the API servers, and answers from its disk when they cannot.
//
// It passes each request on as the one who made it, and keeps the answer for that caller alone. Lists are kept
// up to date from the watches that follow them. While the uplink is down, reads get the last answer,
// watches stay open and silent, and writes fail.
package cache

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// caller is one of the node's components, or the ID of the entry that holds a pod's token.
type caller string

const (
	kubelet   caller = "kubelet"
	kubeProxy caller = "kube-proxy"
	// stranger's requests are passed on, and never kept.
	stranger caller = ""
)

func (c caller) isComponent() bool { return c == kubelet || c == kubeProxy }

// query is what makes two requests ask the same. A list and its watch are one query.
type query struct {
	Caller caller `json:"caller"`
	URL    string `json:"url"`
	Accept string `json:"accept,omitempty"`
	// BodyHash is set for the request of a token.
	BodyHash string `json:"bodyHash,omitempty"`
}

func (q query) id() string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(q.Caller), q.URL, q.Accept, q.BodyHash})))
}

func (q query) isOf(resource string) bool {
	rest, matches := strings.CutPrefix(q.URL, "/api/v1/"+resource)
	return matches && (rest == "" || rest[0] == '?' || rest[0] == '/')
}

var (
	apiPath   = regexp.MustCompile(`^/(api|apis|version)(/|$)`)
	tokenPath = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/serviceaccounts/[^/]+/token$`)
	// A stale lease would have two lead. The rest are streams, or of no use later.
	neverKept = regexp.MustCompile(`^/apis/(coordination|events)\.k8s\.io/v\w+/.|^/api/v1/(namespaces/[^/]+/)?(events(/|$)|watch/|(pods|nodes|services)/[^/]+/(log|exec|attach|portforward|proxy)(/|$))`)
)

// queryOf returns false for a request whose answer is not kept.
func queryOf(who caller, r *http.Request) (query, bool) {
	given := r.URL.Query()
	for name := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") || name == "Upgrade" {
			return query{}, false
		}
	}
	if who == stranger || r.Method != http.MethodGet || !apiPath.MatchString(r.URL.Path) || neverKept.MatchString(r.URL.Path) ||
		given.Get("continue") != "" || given.Get("resourceVersionMatch") == "Exact" {
		return query{}, false
	}
	for _, name := range []string{"watch", "resourceVersion", "resourceVersionMatch", "timeout", "timeoutSeconds", "allowWatchBookmarks", "limit", "sendInitialEvents"} {
		given.Del(name)
	}
	return query{Caller: who, URL: (&url.URL{Path: r.URL.Path, RawQuery: given.Encode()}).String(), Accept: jsonOnly(r.Header.Get("Accept"))}, true
}

// jsonOnly has every answer come as JSON, which all clients read and which needs no schema.
// A list and its watch name the same form differently.
func jsonOnly(accept string) string {
	forms := slices.DeleteFunc(strings.Split(strings.ReplaceAll(accept, " ", ""), ","), func(form string) bool { return !strings.HasPrefix(form, "application/json;") })
	return strings.ReplaceAll(strings.Join(append(forms, "application/json"), ","), "as=PartialObjectMetadataList", "as=PartialObjectMetadata")
}

// acceptFor is the header that asks the API server for the query's form.
func (q query) acceptFor(original string) string {
	if strings.Contains(original, "as=PartialObjectMetadataList") {
		return strings.ReplaceAll(q.Accept, "as=PartialObjectMetadata", "as=PartialObjectMetadataList")
	}
	return q.Accept
}

func isSet(r *http.Request, flag string) bool {
	set, _ := strconv.ParseBool(r.URL.Query().Get(flag)) // What is no truth is false.
	return set
}
