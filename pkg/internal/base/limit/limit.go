// Package limit bounds what callers can take of a listener: connections, memory and time.
//
// A full listener closes a connection instead of refusing the next, so a flood cannot keep others out.
package limit

import "time"

// What holds for every listener.
const (
	maxHeader = 32 << 10
	// idleTime is longer than Go's clients keep a connection, so that they are the ones to close it.
	idleTime = 2 * time.Minute
	// writeTime leaves a person time to read a page of a log.
	writeTime = 10 * time.Minute
	// A body has stepTime for each stepSize of its bytes.
	stepSize, stepTime = 64 << 10, time.Minute
)

// Limits are those of one listener.
type Limits struct {
	// Strangers and Trusted count the connections before and after their caller has proven itself.
	// Neither kind takes room from the other.
	Strangers, Trusted int
	// Relay is set where TLS only passes through. A connection is then trusted once the far end has answered.
	Relay bool
	// Greeting is the time for a TLS handshake, and for a request's header.
	Greeting time.Duration
	// Body is the size of the largest request. Zero leaves that to each route.
	Body int64
}

// The listeners. docs/security.md states these figures.
var (
	Management = Limits{Strangers: 512, Trusted: 8192, Greeting: 15 * time.Second}
	Metrics    = Limits{Strangers: 64, Greeting: 15 * time.Second, Body: 1 << 10}
	MetricsAPI = Limits{Strangers: 64, Trusted: 256, Greeting: 15 * time.Second, Body: 1 << 10}
	Webhook    = Limits{Strangers: 256, Trusted: 512, Greeting: 15 * time.Second, Body: 8 << 20}
	Cache      = Limits{Strangers: 128, Trusted: 1024, Greeting: time.Minute, Body: 8 << 20}
	Balancer   = Limits{Strangers: 256, Trusted: 1024, Relay: true}
	Tunnel     = Limits{Strangers: 256, Trusted: 2048, Relay: true}
	Prefetch   = Limits{Strangers: 256, Greeting: 15 * time.Second, Body: 64 << 10}
	Ingress    = Limits{Strangers: 1024, Trusted: 4096, Greeting: 15 * time.Second}
	DNS        = Limits{Strangers: 128}
	Gossip     = Limits{Strangers: 64, Body: 512 << 10}
)
