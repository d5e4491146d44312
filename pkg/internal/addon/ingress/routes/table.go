// Package routes is what the ingress proxy serves, as data. The leader makes it, and the proxy looks requests up in it.
package routes

import (
	"net/netip"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// MaxFronts is how many addresses the proxy can have.
const MaxFronts = 32

// Table is all that a proxy needs.
type Table struct {
	// Fronts are by number. Ingresses are on 0.
	Fronts map[int]*Front `json:"fronts"`
	// Endpoints are those of each Service's port that a rule names.
	Endpoints map[string][]netip.AddrPort `json:"endpoints,omitempty"`
	// Certificates has those of Secrets by NAMESPACE/NAME, and those that the cluster gets for itself by host. That under "" is for the rest.
	Certificates map[string]KeyPair `json:"certificates,omitempty"`
	// Near are the networks that count as the user's own, beside the private ranges.
	Near []netip.Prefix `json:"near,omitempty"`
}

// Front is one address on the LAN, with the ports 80 and 443.
type Front struct {
	// Address is zero until it has been given one.
	Address netip.Addr `json:"address,omitzero"`
	// Sites are by host. "*.example.net" stands for the names under that, and "" for all.
	Sites map[string]*Site `json:"sites"`
}

// PortOf returns the port of the node to which a front's 80 or 443 leads.
func PortOf(front int, secure bool) int {
	if secure {
		return cluster.IngressPort + 2*front + 1
	}
	return cluster.IngressPort + 2*front
}

// Site is a host.
type Site struct {
	// Owner is the namespace that has the host. Only its rules can get the host's requests. It is empty if anybody's can.
	Owner string `json:"owner,omitempty"`
	// Certificate is a key of the table's.
	Certificate string `json:"certificate,omitempty"`
	// Rules are in the order in which they are tried.
	Rules []Rule `json:"rules,omitempty"`
}

// Rule says what to do with the requests that it matches.
type Rule struct {
	Match
	Action
	// Owner is empty if the rule only redirects to the same host, which it may do for anybody's.
	Owner string `json:"owner,omitempty"`
}

// Match fits a request if all of its fields do.
type Match struct {
	// Plain and Secure say whether it is for HTTP and for HTTPS.
	Plain  bool `json:"plain,omitempty"`
	Secure bool `json:"secure,omitempty"`
	// OneLabel limits a wildcard to the names right under it, as an Ingress has it.
	OneLabel bool `json:"oneLabel,omitempty"`
	// Path is a prefix of whole segments, with no slash at its end, unless it is Exact.
	Path    string `json:"path,omitempty"`
	Exact   bool   `json:"exact,omitempty"`
	Method  string `json:"method,omitempty"`
	Headers []Pair `json:"headers,omitempty"`
	Query   []Pair `json:"query,omitempty"`
}

// Pair is a header or a parameter of the query.
type Pair struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Action is carried out in the order of its fields.
type Action struct {
	// Allow, unless it is empty, and Deny go by the client's address.
	Allow []netip.Prefix `json:"allow,omitempty"`
	Deny  []netip.Prefix `json:"deny,omitempty"`
	// Status answers the request, unless it is zero.
	Status int `json:"status,omitempty"`
	// ToHTTPS redirects what comes by HTTP.
	ToHTTPS  bool      `json:"toHTTPS,omitempty"`
	Redirect *Redirect `json:"redirect,omitempty"`
	Rewrite  *Rewrite  `json:"rewrite,omitempty"`
	Request  *Changes  `json:"request,omitempty"`
	Backends []Backend `json:"backends,omitempty"`
	Response *Changes  `json:"response,omitempty"`
}

// Rewrite changes a URL. What is empty stays.
type Rewrite struct {
	Host string `json:"host,omitempty"`
	// Path replaces the whole path, and Prefix the part that was matched.
	Path   *string `json:"path,omitempty"`
	Prefix *string `json:"prefix,omitempty"`
}

// Redirect sends the client to a changed URL.
type Redirect struct {
	Rewrite
	Scheme string `json:"scheme,omitempty"`
	Port   int32  `json:"port,omitempty"`
	Status int    `json:"status"`
}

// Changes are made to headers.
type Changes struct {
	Set    []Pair   `json:"set,omitempty"`
	Add    []Pair   `json:"add,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

// Protocol is how a backend is spoken to.
type Protocol string

// With HTTP, a gRPC call still goes by H2C.
const (
	HTTP  Protocol = ""
	H2C   Protocol = "h2c"
	HTTPS Protocol = "https"
)

// Backend gets a share of a rule's requests.
type Backend struct {
	// Endpoints is a key of the table's. It is empty if the reference is wrong.
	Endpoints string   `json:"endpoints,omitempty"`
	Protocol  Protocol `json:"protocol,omitempty"`
	Weight    int32    `json:"weight"`
}

// KeyPair is a chain of certificates and its key, as PEM.
type KeyPair struct {
	Chain string `json:"chain"`
	Key   string `json:"key"`
}
