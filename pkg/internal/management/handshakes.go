package management

import (
	"context"
	"crypto/tls"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
)

const (
	handshakesAtOnce = 4
	// longestTurn keeps a slow or silent caller from holding up the rest.
	longestTurn = 250 * time.Millisecond
	longestWait = 5 * time.Second
	// usualPerSource is how many calls a joining machine may make at once, and lose no rank.
	usualPerSource                    = 4
	mostWaitingPerSource, mostWaiting = 32, 2048
)

var errCrowded = errors.New("too many machines are connecting")

// handshakeLimiter lets a few TLS handshakes run at once. A crowd's would otherwise delay the open
// connections until they time out, and each of those would cost another handshake.
// The last to arrive goes first, so that a machine that has got in can finish joining,
// but only among the addresses with the fewest waiting, so that a flood waits for itself.
type handshakeLimiter struct {
	mu      sync.Mutex
	running int
	waiting []waiter
}

type waiter struct {
	source netip.Addr
	turn   chan struct{}
}

// paced returns a configuration whose handshakes each wait for their turn, and then go by the current one.
func paced(current func() (*tls.Config, error)) *tls.Config {
	gate := new(handshakeLimiter)
	return &tls.Config{MinVersion: tls.VersionTLS13, ClientAuth: tls.RequireAnyClientCert, GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if err := gate.pass(hello.Context(), limit.Source(hello.Conn)); err != nil {
			return nil, err
		}
		return current()
	}}
}

// pass waits for a turn, which lasts until handshake ends.
func (t *handshakeLimiter) pass(handshake context.Context, source netip.Addr) error {
	turn := t.queue(source)
	if turn == nil {
		return errCrowded
	}
	select {
	case <-turn:
	case <-time.After(longestWait):
		if t.withdraw(turn) {
			return errCrowded
		}
	}
	go func() {
		select {
		case <-handshake.Done():
		case <-time.After(longestTurn):
		}
		t.leave()
	}()
	return nil
}

// queue returns nil if there is no room to wait.
func (t *handshakeLimiter) queue(source netip.Addr) chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := make(chan struct{})
	switch {
	case t.running < handshakesAtOnce:
		t.running++
		close(turn)
	case len(t.waiting) >= mostWaiting || t.countBySource()[source] >= mostWaitingPerSource:
		return nil
	default:
		t.waiting = append(t.waiting, waiter{source, turn})
	}
	return turn
}

func (t *handshakeLimiter) countBySource() map[netip.Addr]int {
	counts := map[netip.Addr]int{}
	for _, w := range t.waiting {
		counts[w.source]++
	}
	return counts
}

// withdraw returns false if the turn has come meanwhile.
func (t *handshakeLimiter) withdraw(turn chan struct{}) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.IndexFunc(t.waiting, func(w waiter) bool { return w.turn == turn })
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	return i >= 0
}

func (t *handshakeLimiter) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.waiting) == 0 {
		t.running--
		return
	}
	counts, next := t.countBySource(), 0
	for i, w := range t.waiting {
		if max(counts[w.source], usualPerSource) <= max(counts[t.waiting[next].source], usualPerSource) {
			next = i
		}
	}
	close(t.waiting[next].turn)
	t.waiting = slices.Delete(t.waiting, next, next+1)
}
