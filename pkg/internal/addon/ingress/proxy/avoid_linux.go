package proxy

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

// avoidFor is how long an endpoint that has taken no connection is passed over. Without a control plane, no table will drop it.
const avoidFor = 30 * time.Second

// avoided are such endpoints. Caddy's passive check would also count an answer that breaks off, and then refuse a Service's only pod.
type avoided struct {
	mu    sync.RWMutex
	until map[netip.AddrPort]time.Time
}

func (a *avoided) add(endpoint netip.AddrPort, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.until == nil {
		a.until = map[netip.AddrPort]time.Time{}
	}
	maps.DeleteFunc(a.until, func(_ netip.AddrPort, until time.Time) bool { return now.After(until) })
	a.until[endpoint] = now.Add(avoidFor)
}

// choose returns the first from a place on that is not avoided, or else the one at that place.
func (a *avoided) choose(endpoints []netip.AddrPort, from int, now time.Time) netip.AddrPort {
	a.mu.RLock()
	defer a.mu.RUnlock()
	for i := range endpoints {
		if endpoint := endpoints[(from+i)%len(endpoints)]; now.After(a.until[endpoint]) {
			return endpoint
		}
	}
	return endpoints[from%len(endpoints)]
}
