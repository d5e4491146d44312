package management

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	handshakesAtOnce = 4
	// longestTurn keeps a slow or silent caller from holding up the rest.
	longestTurn = 250 * time.Millisecond
	longestWait = 5 * time.Second
)

var errCrowded = errors.New("too many machines are connecting")

// turnstile lets a few TLS handshakes run at once. A crowd's would otherwise delay the open
// connections until they time out, and each of those would cost another handshake.
// The last to arrive goes first, so that a machine that has got in can finish joining.
type turnstile struct {
	mu      sync.Mutex
	running int
	waiting []chan struct{}
}

// paced returns a configuration whose handshakes pass through a turnstile.
func paced(config *tls.Config) *tls.Config {
	gate := new(turnstile)
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return nil, gate.pass(hello.Context()) }
	return config
}

// pass waits for a turn, which lasts until handshake ends.
func (t *turnstile) pass(handshake context.Context) error {
	turn := t.queue()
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

func (t *turnstile) queue() chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := make(chan struct{})
	if t.running < handshakesAtOnce {
		t.running++
		close(turn)
	} else {
		t.waiting = append(t.waiting, turn)
	}
	return turn
}

// withdraw returns false if the turn has come meanwhile.
func (t *turnstile) withdraw(turn chan struct{}) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(t.waiting, turn)
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	return i >= 0
}

func (t *turnstile) leave() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last := len(t.waiting) - 1; last >= 0 {
		close(t.waiting[last])
		t.waiting = t.waiting[:last]
	} else {
		t.running--
	}
}
