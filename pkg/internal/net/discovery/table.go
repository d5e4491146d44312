package discovery

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	strangerLifetime = 30 * time.Second
	maxLifetime      = 10 * time.Minute
	// Anybody can be a stranger, and any holder of a worker seed many nodes.
	maxStrangers = 64
	maxHeard     = 4096
)

type place struct {
	id      cluster.NodeID
	address netip.Addr
}

func (h Hint) place() place { return place{id: h.ID, address: h.Address} }

type sighting struct {
	hint    Hint
	order   uint64    // Of two sightings at one place, the later is believed.
	expires time.Time // for beacons; gossip says itself when a member is gone
}

// table merges what beacons and gossip say, and publishes the result.
type table struct {
	hints     *watch.Value[[]Hint]
	strangers *watch.Value[[]netip.Addr]
	// gossiping holds the sorted addresses that gossip knows to be alive.
	gossiping watch.Value[[]netip.Addr]
	sooner    chan struct{} // Something expires before nextExpiry.

	mu         sync.Mutex
	self       place
	order      uint64
	heard      map[place]sighting
	members    map[string]sighting // by name in gossip
	published  map[place]sighting
	strange    map[netip.Addr]time.Time
	nextExpiry time.Time
}

func newTable(self cluster.NodeID, hints *watch.Value[[]Hint], strangers *watch.Value[[]netip.Addr]) *table {
	return &table{
		hints: hints, strangers: strangers, sooner: make(chan struct{}, 1), self: place{id: self},
		heard: map[place]sighting{}, members: map[string]sighting{}, strange: map[netip.Addr]time.Time{},
	}
}

func (t *table) edit(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.publish()
}

func (t *table) setOwnAddress(address netip.Addr) {
	t.edit(func() { t.self.address = address })
}

func (t *table) hear(hint Hint, lifetime time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.heard[hint.place()]
	if hint.place() == t.self || !known && len(t.heard) >= maxHeard {
		return
	}
	t.order++
	t.heard[hint.place()] = sighting{hint: hint, order: t.order, expires: t.expiryIn(min(lifetime, maxLifetime))}
	// Nearly every beacon is a repetition, and publishing sorts them all.
	if _, strange := t.strange[hint.Address]; strange || t.published[hint.place()].hint != hint {
		delete(t.strange, hint.Address)
		t.publish()
	}
}

func (t *table) hearStranger(address netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.strange[address]
	if known || len(t.strange) < maxStrangers {
		t.strange[address] = t.expiryIn(strangerLifetime)
		if !known {
			t.publish()
		}
	}
}

func (t *table) setMember(name string, hint Hint) {
	t.edit(func() {
		t.order++
		t.members[name] = sighting{hint: hint, order: t.order}
	})
}

func (t *table) removeMember(name string) { t.edit(func() { delete(t.members, name) }) }

func (t *table) forget(gone func(cluster.NodeID) bool) {
	t.edit(func() {
		maps.DeleteFunc(t.heard, func(p place, _ sighting) bool { return gone(p.id) })
		maps.DeleteFunc(t.members, func(_ string, s sighting) bool { return gone(s.hint.ID) })
	})
}

func (t *table) removeAllMembers() { t.edit(func() { clear(t.members) }) }

func (t *table) expiryIn(lifetime time.Duration) time.Time {
	expires := time.Now().Add(lifetime)
	if expires.Before(t.nextExpiry) {
		t.nextExpiry = expires
		select {
		case t.sooner <- struct{}{}:
		default:
		}
	}
	return expires
}

// expire forgets beacons as their lifetimes end.
func (t *table) expire(ctx context.Context) {
	for {
		now := time.Now()
		next := now.Add(maxLifetime)
		over := func(expires time.Time) bool {
			if expires.After(now) && expires.Before(next) {
				next = expires
			}
			return !expires.After(now)
		}
		t.edit(func() {
			maps.DeleteFunc(t.heard, func(_ place, s sighting) bool { return over(s.expires) })
			maps.DeleteFunc(t.strange, func(_ netip.Addr, expires time.Time) bool { return over(expires) })
			t.nextExpiry = next
		})
		if !watch.Wait(ctx, time.Until(next), t.sooner) {
			return
		}
	}
}

func (t *table) publish() {
	latest := maps.Clone(t.heard)
	var gossiping []netip.Addr
	for _, member := range t.members {
		gossiping = append(gossiping, member.hint.Address)
		if member.order > latest[member.hint.place()].order {
			latest[member.hint.place()] = member
		}
	}
	delete(latest, t.self)
	t.published = latest
	var hints []Hint
	for _, s := range latest {
		hints = append(hints, s.hint)
	}
	slices.SortFunc(hints, func(a, b Hint) int { return cmp.Or(cmp.Compare(a.ID, b.ID), a.Address.Compare(b.Address)) })
	slices.SortFunc(gossiping, netip.Addr.Compare)

	t.gossiping.Set(slices.Compact(gossiping))
	t.hints.Set(hints)
	t.strangers.Set(slices.SortedFunc(maps.Keys(t.strange), netip.Addr.Compare))
}
