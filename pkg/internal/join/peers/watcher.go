// Package peers follows the reports of the other machines that matter to a node.
package peers

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// A node that answers does so at least every wire.ReportHold. Voters take
	// over from a leader that stops, so that must be noticed soon.
	heartbeatTimeout = 2 * time.Second
	// firstCallTimeout leaves a slow machine time for a handshake.
	firstCallTimeout = 6 * time.Second
	redialPause      = 500 * time.Millisecond
	contactsRefresh  = 30 * time.Second
)

// PeerWatcher turns the addresses that discovery suggests into what is really there,
// by following the report of each over TLS.
type PeerWatcher struct {
	Client     *rpc.Client
	Slowness   cluster.Slowness
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	Hints      watch.View[[]discovery.Hint]
	// BootstrapAddresses are the VIP, the seed's peers and the remembered members.
	BootstrapAddresses watch.View[[]netip.Addr]
	// Surroundings is the result.
	Surroundings *watch.Value[wire.Surroundings]

	mu       sync.Mutex
	followed map[netip.Addr]*followed
	narrowed bool
}

type followed struct {
	stop           context.CancelFunc
	tried, foreign bool
	status         *wire.PeerStatus
}

// Run follows the addresses that matter to the node now.
func (s *PeerWatcher) Run(ctx context.Context) error {
	s.followed = map[netip.Addr]*followed{}
	var rumouredAt time.Time
	for {
		self, selfChanged := s.Self.Watch()
		assignment, assignmentChanged := s.Assignment.Watch()
		contact, contactChanged := s.Contact.Watch()
		hints, hintsChanged := s.Hints.Watch()
		bootstrap, bootstrapChanged := s.BootstrapAddresses.Watch()
		around, aroundChanged := s.Surroundings.Watch()
		if !slices.ContainsFunc(hints, discovery.Hint.IsVoter) {
			rumouredAt = time.Time{}
		} else if rumouredAt.IsZero() {
			rumouredAt = time.Now()
		}
		view := targetView{self, assignment, contact.Leader.IsValid(), hints, bootstrap, around, time.Since(rumouredAt)}
		s.followOnly(ctx, chooseTargets(view), view.votersFirst())
		if !watch.Wait(ctx, contactsRefresh, selfChanged, assignmentChanged, contactChanged, hintsChanged, bootstrapChanged, aroundChanged) {
			return nil
		}
	}
}

func (s *PeerWatcher) followOnly(ctx context.Context, targets []netip.Addr, narrowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.narrowed = narrowed
	for address, f := range s.followed {
		if !slices.Contains(targets, address) {
			f.stop()
			delete(s.followed, address)
		}
	}
	for _, address := range targets {
		if s.followed[address] == nil {
			following, stop := context.WithCancel(ctx)
			s.followed[address] = &followed{stop: stop}
			go s.follow(following, address, s.followed[address])
		}
	}
	s.publish()
}

func (s *PeerWatcher) follow(ctx context.Context, address netip.Addr, f *followed) {
	var last *wire.PeerStatus
	var heard time.Time
	var have string
	for ctx.Err() == nil {
		answer, err := s.call(ctx, address, have)
		switch {
		case err == nil:
			last, heard, have = &wire.PeerStatus{Report: answer.Body.Value, Full: answer.From.Full}, time.Now(), answer.Body.Digest
			if s.Self.Get().IsEdge() {
				last.Address = address // A forwarded port may be its only way there.
			}
		case last != nil:
			last, have = &wire.PeerStatus{Report: last.Report, Full: last.Full, LostAt: heard}, ""
		}
		s.mu.Lock()
		f.tried, f.foreign, f.status = true, errors.Is(err, pki.ErrForeignPeer), last
		s.publish()
		s.mu.Unlock()
		// A holder of the worker token is not trusted to hold its answer back.
		if err != nil || !answer.From.Full {
			watch.Wait(ctx, redialPause)
		}
	}
}

// call returns the report at an address: at once if it is news, and else after a while.
func (s *PeerWatcher) call(ctx context.Context, address netip.Addr, have string) (rpc.Answer[wire.Versioned[wire.Report]], error) {
	timeout := heartbeatTimeout
	if have == "" {
		timeout = firstCallTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, s.Slowness.Stretch(timeout))
	defer cancel()
	answer, err := rpc.Get[wire.Versioned[wire.Report]](ctx, s.Client, address.String(), wire.RouteNode+"?have="+url.QueryEscape(have))
	if err == nil && (answer.Body.Value.ID != answer.From.ID || answer.Body.Digest == "") {
		err = errors.New("the report is not from the node that it describes")
	}
	return answer, err
}

// publish gives each machine once, though the VIP leads to one of them a second time.
func (s *PeerWatcher) publish() {
	self := s.Self.Get()
	around := wire.Surroundings{Narrowed: s.narrowed}
	for _, address := range slices.SortedFunc(maps.Keys(s.followed), netip.Addr.Compare) {
		f := s.followed[address]
		if !f.tried {
			around.Unanswered++
		}
		if f.foreign {
			around.Foreign = append(around.Foreign, address)
		}
		if f.status == nil || sameMachine(f.status.Report, self) {
			continue
		}
		own := s.followed[f.status.Address]
		if own == nil || own == f || own.status == nil || !sameMachine(own.status.Report, f.status.Report) {
			around.Statuses = append(around.Statuses, *f.status)
		}
	}
	slices.SortStableFunc(around.Statuses, func(a, b wire.PeerStatus) int {
		return cmp.Compare(lostRank(a), lostRank(b))
	})
	s.Surroundings.Set(around)
}

func lostRank(s wire.PeerStatus) int {
	if s.Live() {
		return 0
	}
	return 1
}

// sameMachine is false for a copy of a disk, which has the ID but not the board.
func sameMachine(a, b wire.Report) bool {
	return a.ID == b.ID && (a.Hardware.Matches(b.Hardware) || !a.Hardware.Known() && !b.Hardware.Known())
}
