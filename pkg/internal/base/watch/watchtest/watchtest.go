// Package watchtest lets a test run a part, and play the writer of its input.
package watchtest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

// Cell returns the Value behind a view that the test has made.
func Cell[T any](view watch.View[T]) *watch.Value[T] { return view.(*watch.Value[T]) }

// Run runs a part until the test ends, and returns where its result will be.
func Run(t *testing.T, run func(context.Context) error) <-chan error {
	result := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() { result <- run(t.Context()) })
	t.Cleanup(running.Wait)
	return result
}

// Pass lets time pass under testing/synctest, and then all parts come to rest.
func Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Expect fails the test unless a board's first condition has a code and a part of a cause. No code is no condition.
func Expect(t *testing.T, board *health.Board, code health.Code, cause string) {
	t.Helper()
	conditions, _ := board.Watch()
	if first := append(slices.Clone(conditions), health.Condition{})[0]; first.Code != code || !strings.Contains(first.Cause, cause) {
		t.Fatalf("the conditions are %v, want %q with %q", conditions, code, cause)
	}
}
