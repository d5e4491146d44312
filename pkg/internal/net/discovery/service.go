// Package discovery finds the addresses of a cluster's other nodes by beacon
// and gossip. Both rest on one shared key, so what they say only suggests where
// to dial; nothing here is proof of identity or standing.
package discovery

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Standing is how far a node has come. The values are sent, so they never change.
type Standing uint8

// The standings.
const (
	Blank Standing = iota
	Member
	Voter
)

// Hint says that a node may be at an address.
type Hint struct {
	ID        cluster.NodeID
	Address   netip.Addr
	Standing  Standing
	FullToken bool
}

// IsVoter reports whether the node claims to vote.
func (h Hint) IsVoter() bool { return h.Standing == Voter }

const (
	retry           = time.Second
	contactsTimeout = 5 * time.Second
)

// Service announces this node and collects hints about the others.
type Service struct {
	Cluster string
	// Keys have beacon.KeySize bytes each, and the first is the one to send with. The beacon's and gossip's keys derive from them.
	Keys [][]byte
	// Assignment says which nodes were removed. Nothing that they send counts.
	Assignment watch.View[wire.Assignment]
	ID         cluster.NodeID
	FullToken  bool
	Link       watch.View[network.Link]
	Standing   watch.View[Standing]
	// Contacts returns addresses to try besides multicast and broadcast. It may block.
	Contacts func(context.Context) []netip.Addr
	// Hints are sorted and leave this node out. An ID, ours too, can be at two
	// addresses: a disk was copied, or the old address has not yet expired.
	Hints *watch.Value[[]Hint]
	// Strangers recently sent a beacon with our cluster's name and another token.
	Strangers *watch.Value[[]netip.Addr]
	Health    *health.Reporter
}

// shared is what the parts of one Run have in common.
type shared struct {
	*Service
	codec      beacon.Codec
	gossipKeys *memberlist.Keyring
	table      *table
	contacts   watch.Value[[]netip.Addr]
	// pastNames are this process's names in gossip, which outlive its addresses there.
	pastNames sync.Map

	mu       sync.Mutex
	failures [2]error // by part
}

type part int

const (
	beaconPart part = iota
	gossipPart
)

// Run discovers until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	codec, err := beacon.NewCodec(s.Cluster, s.Keys...)
	run := &shared{Service: s, codec: codec, gossipKeys: new(memberlist.Keyring), table: newTable(s.ID, s.Hints, s.Strangers)}
	for _, key := range s.Keys {
		derived, deriveErr := hkdf.Key(sha256.New, key, nil, "nodeinit gossip v1 "+s.Cluster, 32)
		err = cmp.Or(err, deriveErr, run.gossipKeys.AddKey(derived))
	}
	if err != nil {
		return fmt.Errorf("discovery: %w", err)
	}
	var parts sync.WaitGroup
	parts.Go(func() { run.followRemovals(ctx) })
	parts.Go(func() { run.table.expire(ctx) })
	parts.Go(func() { run.refreshContacts(ctx) })
	parts.Go(func() { run.onEachLink(ctx, beaconPart, run.beacon) })
	parts.Go(func() { run.onEachLink(ctx, gossipPart, run.gossip) })
	parts.Wait()
	s.Health.Clear()
	return nil
}

func (s *shared) isRemoved(id cluster.NodeID) bool { return s.Assignment.Get().Revoked.Removes(id) }

// followRemovals forgets what was heard of a node before it was removed.
func (s *shared) followRemovals(ctx context.Context) {
	for {
		assignment, changed := s.Assignment.Watch()
		s.table.forget(assignment.Revoked.Removes)
		if !watch.Wait(ctx, time.Hour, changed) {
			return
		}
	}
}

// onEachLink runs a part for as long as the node's address stays, then again on the next.
func (s *shared) onEachLink(ctx context.Context, p part, run func(context.Context, network.Link) error) {
	for {
		link, err := s.Link.Await(ctx, func(l network.Link) bool { return l.Address.IsValid() })
		if err != nil || ctx.Err() != nil {
			return
		}
		term, end := context.WithCancel(ctx)
		go func() {
			_, _ = s.Link.Await(term, func(l network.Link) bool { return l.Address != link.Address || l.Index != link.Index })
			end()
		}()
		s.table.setOwnAddress(link.Address.Addr())
		if err := run(term, link); err != nil && term.Err() == nil {
			s.report(p, err)
			watch.Wait(term, retry)
		}
		end()
	}
}

func (s *shared) report(p part, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures[p] = err
	for _, failure := range s.failures {
		if failure != nil {
			s.Health.Set(health.Condition{
				Code:  health.DiscoveryFailing,
				Cause: "cannot look for other nodes: " + failure.Error(),
				Remedy: fmt.Sprintf("Stop whatever else uses port %d or %d on this machine, such as a pod on the host's network.",
					cluster.BeaconPort, cluster.GossipPort),
			})
			return
		}
	}
	s.Health.Clear()
}

// refreshContacts runs apart, so that a slow name server delays no beacon.
func (s *shared) refreshContacts(ctx context.Context) {
	if s.Contacts == nil {
		return
	}
	for {
		_, linkChanged := s.Link.Watch()
		standing, standingChanged := s.Standing.Watch()
		lookup, cancel := context.WithTimeout(ctx, contactsTimeout)
		var contacts []netip.Addr
		for _, contact := range s.Contacts(lookup) {
			if contact = contact.Unmap(); contact.Is4() && contact.IsGlobalUnicast() {
				contacts = append(contacts, contact)
			}
		}
		cancel()
		slices.SortFunc(contacts, netip.Addr.Compare)
		s.contacts.Set(slices.Compact(contacts))

		pause := 30 * time.Second
		if standing == Blank || len(s.Hints.Get()) == 0 {
			pause = 2 * time.Second
		}
		if !watch.Wait(ctx, pause, linkChanged, standingChanged) {
			return
		}
	}
}
