// Package watch holds the latest value of something and wakes those who depend on it.
package watch

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"
)

// Value is a cell with one latest value. Readers never see a backlog: they
// wake, read everything again and converge. The zero Value is ready for use.
// What is stored in it must not be changed afterwards.
type Value[T any] struct {
	mu      sync.Mutex
	value   T
	changed chan struct{}
}

// View is a Value for those who only read it.
type View[T any] interface {
	Get() T
	Watch() (T, <-chan struct{})
	Await(ctx context.Context, accept func(T) bool) (T, error)
}

// Get returns the latest value.
func (v *Value[T]) Get() T {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value
}

// Watch returns the latest value and a channel that closes at the next change.
func (v *Value[T]) Watch() (T, <-chan struct{}) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.changed == nil {
		v.changed = make(chan struct{})
	}
	return v.value, v.changed
}

// Set stores a value. An equal one wakes nobody.
func (v *Value[T]) Set(value T) {
	v.Update(func(current *T) { *current = value })
}

// Update stores what edit makes of a shallow copy of the latest value.
func (v *Value[T]) Update(edit func(*T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	next := v.value
	edit(&next)
	if reflect.DeepEqual(next, v.value) {
		return
	}
	v.value = next
	if v.changed != nil {
		close(v.changed)
		v.changed = nil
	}
}

// Put sets one key of a map, in a copy, since readers may hold the last one.
func Put[K comparable, V any](v *Value[map[K]V], key K, value V) {
	v.Update(func(all *map[K]V) {
		next := map[K]V{}
		maps.Copy(next, *all)
		next[key], *all = value, next
	})
}

// Await returns the first value that is accepted.
func (v *Value[T]) Await(ctx context.Context, accept func(T) bool) (T, error) {
	for {
		value, changed := v.Watch()
		if accept(value) {
			return value, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return value, ctx.Err()
		}
	}
}

// Wait sleeps until one of the channels fires or the timeout passes, and
// reports whether the context is still live.
func Wait(ctx context.Context, timeout time.Duration, changes ...<-chan struct{}) bool {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	cases := []reflect.SelectCase{
		{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())},
		{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(timer.C)},
	}
	for _, changed := range changes {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(changed)})
	}
	reflect.Select(cases)
	return ctx.Err() == nil
}

// While runs a duty for as long as the value is accepted, again and again: a
// role is the lifetime of a context. It ends with ctx or the duty's own error.
func While[T any](ctx context.Context, v View[T], accept func(T) bool, duty func(context.Context) error) error {
	return Each(ctx, v, accept, func(ctx context.Context, _ bool) error { return duty(ctx) })
}

// Each runs a duty for each key that the value takes on, other than the zero
// key, and for as long as it keeps that key.
func Each[T any, K comparable](ctx context.Context, v View[T], keyOf func(T) K, duty func(context.Context, K) error) error {
	var none K
	for {
		value, _ := v.Await(ctx, func(value T) bool { return keyOf(value) != none })
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure.
		}
		key := keyOf(value)
		term, end := context.WithCancel(ctx)
		go func() {
			_, _ = v.Await(term, func(value T) bool { return keyOf(value) != key })
			end()
		}()
		if err := duty(term, key); err != nil && term.Err() == nil {
			end()
			return err
		}
		<-term.Done()
	}
}
