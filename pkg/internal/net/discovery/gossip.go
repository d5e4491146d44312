package discovery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
)

const (
	gossipInterval = 500 * time.Millisecond
	firstRejoin    = 2 * time.Second
	slowestRejoin  = time.Minute
	// One join brings the whole list, so a newcomer need not dial all it hears.
	joinsPerRound = 3
	roundPause    = 250 * time.Millisecond
	// sizingUp lets beacons show a blank node whether it is in a crowd.
	sizingUp = time.Second

	// A member's metadata is: version, standing, flags.
	metaVersion   = 1
	metaSize      = 3
	metaFullToken = 1
)

func (s *shared) gossip(ctx context.Context, link network.Link) error {
	// memberlist refuses a known name at a new address, so each start has its own.
	name := string(s.ID) + "-" + rand.Text()[:8]
	s.pastNames.Store(name, struct{}{})
	delegate := &delegate{shared: s}
	defer delegate.retire()

	config := memberlist.DefaultLANConfig()
	config.Name = name
	config.BindPort = cluster.GossipPort
	config.AdvertiseAddr, config.AdvertisePort = link.Address.Addr().String(), cluster.GossipPort
	config.Keyring = s.gossipKeys
	config.Delegate, config.Events, config.Alive = delegate, delegate, delegate
	config.Logger = slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug)
	// Nothing urgent hangs on gossip, so it runs slower than the library's default.
	config.GossipInterval = gossipInterval
	// A busy node that is suspected must refute it to all, which makes the others busy.
	config.ProbeInterval, config.ProbeTimeout = 4*time.Second, 3*time.Second
	config.SuspicionMaxTimeoutMult = 3
	config.PushPullInterval = time.Minute
	config.TCPTimeout = 5 * time.Second
	config.EnableCompression = false

	standing := s.Standing.Get()
	list, err := createLimited(config)
	if err != nil {
		return fmt.Errorf("start gossip: %w", err)
	}
	s.report(gossipPart, nil)
	s.stayJoined(ctx, list, link.Address.Addr(), standing)

	if next := s.Link.Get().Address; next.IsValid() && next != link.Address {
		// Should this not get through, the old address expires like a dead node.
		_ = list.Leave(gossipInterval + roundPause)
	}
	return list.Shutdown()
}

// stayJoined dials the addresses that are suggested but not in gossip, which
// also mends a split, and spreads changes of this node's standing.
func (s *shared) stayJoined(ctx context.Context, list *memberlist.Memberlist, own netip.Addr, told Standing) {
	attempts := joinAttempts{}
	if told == Blank {
		watch.Wait(ctx, sizingUp)
	}
	for {
		standing, standingChanged := s.Standing.Watch()
		hints, hintsChanged := s.Hints.Watch()
		contacts, contactsChanged := s.contacts.Watch()
		gossiping, gossipingChanged := s.table.gossiping.Watch()
		if standing != told {
			told = standing
			// The news is queued at once. The error only says that it has not all gone out yet.
			_ = list.UpdateNode(time.Millisecond)
		}

		missing := slices.DeleteFunc(gossipEntries(standing, hints, contacts), func(address netip.Addr) bool {
			return address == own || slices.Contains(gossiping, address)
		})
		due, pause := attempts.next(time.Now(), missing)
		for _, address := range due {
			// Join cannot be cancelled, ends by TCPTimeout, and logs its own failures.
			go func() { _, _ = list.Join([]string{netip.AddrPortFrom(address, cluster.GossipPort).String()}) }()
		}
		if len(due) > 0 {
			rest := amongOthers(roundPause, hints)
			watch.Wait(ctx, rest)
			pause -= rest
		}
		if !watch.Wait(ctx, pause, standingChanged, hintsChanged, contactsChanged, gossipingChanged) {
			return
		}
	}
}

type joinAttempt struct {
	due     time.Time
	backoff wait.Backoff
}

type joinAttempts map[netip.Addr]joinAttempt

// next returns the missing addresses to dial now, and the time until the next is due.
func (a joinAttempts) next(now time.Time, missing []netip.Addr) (due []netip.Addr, pause time.Duration) {
	maps.DeleteFunc(a, func(address netip.Addr, _ joinAttempt) bool { return !slices.Contains(missing, address) })
	pause = time.Hour
	for _, address := range missing {
		attempt, tried := a[address]
		if !tried {
			attempt.backoff = watch.Backoff(firstRejoin, slowestRejoin)
		}
		if !attempt.due.After(now) {
			if len(due) == joinsPerRound {
				return due, 0
			}
			attempt.due = now.Add(attempt.backoff.Step())
			a[address] = attempt
			due = append(due, address)
		}
		pause = min(pause, attempt.due.Sub(now))
	}
	return due, pause
}

// delegate connects one memberlist to the table.
type delegate struct {
	shared  *shared
	mu      sync.Mutex
	retired bool
}

// retire shuts out the events that a join still under way may cause.
func (d *delegate) retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired = true
	d.shared.table.removeAllMembers()
}

func (d *delegate) NotifyJoin(node *memberlist.Node)   { d.notify(node, true) }
func (d *delegate) NotifyUpdate(node *memberlist.Node) { d.notify(node, true) }
func (d *delegate) NotifyLeave(node *memberlist.Node)  { d.notify(node, false) }

// NotifyAlive keeps a removed node out of the list.
func (d *delegate) NotifyAlive(node *memberlist.Node) error {
	if hint, _ := hintOf(node); hint.ID != d.shared.ID && d.shared.isRemoved(hint.ID) {
		return errors.New("the node was removed")
	}
	return nil
}

func (d *delegate) notify(node *memberlist.Node, alive bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, own := d.shared.pastNames.Load(node.Name); own || d.retired {
		return
	}
	if hint, ok := hintOf(node); ok && alive && !d.shared.isRemoved(hint.ID) {
		d.shared.table.setMember(node.Name, hint)
	} else {
		d.shared.table.removeMember(node.Name)
	}
}

func (d *delegate) NodeMeta(int) []byte {
	var flags byte
	if d.shared.FullToken {
		flags |= metaFullToken
	}
	return []byte{metaVersion, byte(d.shared.Standing.Get()), flags}
}

func hintOf(node *memberlist.Node) (Hint, bool) {
	id, _, named := strings.Cut(node.Name, "-")
	address, _ := netip.AddrFromSlice(node.Addr)
	address = address.Unmap()
	if !named || !address.IsGlobalUnicast() || len(node.Meta) < metaSize || node.Meta[0] != metaVersion {
		return Hint{}, false
	}
	return Hint{
		ID: cluster.NodeID(id), Address: address,
		Standing: Standing(node.Meta[1]), FullToken: node.Meta[2]&metaFullToken != 0,
	}, true
}

// Gossip carries nothing but the members and their metadata.

func (*delegate) NotifyMsg([]byte)                {}
func (*delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (*delegate) LocalState(bool) []byte          { return nil }
func (*delegate) MergeRemoteState([]byte, bool)   {}
