package dashboard

import (
	"context"
	"sync"
	"time"
)

const (
	// pageWait is how long a page waits for an answer that it has nothing recent in place of.
	pageWait = 2500 * time.Millisecond
	// askTimeout bounds one question. It is as long as a node may take to measure its volumes.
	askTimeout = 2 * time.Minute
	// lateAfter is how far past its period an answer no longer passes for the present.
	lateAfter = 20 * time.Second
)

// answer is the last one to a question. It outlasts failures, and then says from when it is.
type answer[T any] struct {
	Value T
	At    time.Time
	// Failure is why the last try gave no answer.
	Failure string
	Late    bool
}

// Known is false until there has been an answer.
func (a answer[T]) Known() bool { return !a.At.IsZero() }

// Current is true of an answer that may be shown as the present.
func (a answer[T]) Current() bool { return a.Known() && a.Failure == "" && !a.Late }

// source asks one question in the background, at most once in a period, and only while somebody wants the answer.
type source[T any] struct {
	mu    sync.Mutex
	last  answer[T]
	tried time.Time
	// asking closes when the question that is under way has ended.
	asking chan struct{}
}

// peek returns the last answer at once, and a channel that closes when there is a newer one.
func (s *source[T]) peek(ctx context.Context, period time.Duration, ask func(ctx context.Context, last T) (T, error)) (answer[T], <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asking == nil && since(s.tried) >= period {
		s.asking = make(chan struct{})
		go s.ask(ctx, s.last.Value, ask)
	}
	last := s.last
	last.Late = since(last.At) > period+lateAfter
	return last, s.asking
}

// since goes by the wall clock, since the other stands still while a laptop sleeps.
func since(t time.Time) time.Duration { return time.Now().Round(0).Sub(t).Abs() }

func (s *source[T]) ask(ctx context.Context, last T, ask func(context.Context, T) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	value, err := ask(ctx, last)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tried = time.Now(); err == nil {
		s.last = answer[T]{Value: value, At: s.tried}
	} else {
		s.last.Failure = err.Error()
	}
	close(s.asking)
	s.asking = nil
}

// get is peek, but waits a little rather than return what is missing or old.
func (s *source[T]) get(ctx context.Context, period time.Duration, ask func(ctx context.Context, last T) (T, error)) answer[T] {
	last, newer := s.peek(ctx, period, ask)
	if last.Late && last.Failure == "" && newer != nil {
		select {
		case <-newer:
			last, _ = s.peek(ctx, period, ask)
		case <-time.After(pageWait):
		}
	}
	return last
}
