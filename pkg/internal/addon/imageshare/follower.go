package imageshare

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	syncPeriod = time.Minute
	firstRetry = time.Second
	// importGrace is how long a node keeps an import that the leader has not heard of, while slower nodes take the same archive.
	importGrace = time.Hour
	// missingAfter lets the nodes that have an image boot too.
	missingAfter = 2 * time.Minute
	// maxHeld bounds what the leader keeps for one node.
	maxHeld = 500
)

// syncRequest is what a node has.
type syncRequest struct {
	Held []wire.HeldImage `json:"held"`
}

// syncAnswer is how that differs from the cluster's imports.
type syncAnswer struct {
	Fetch  []string `json:"fetch,omitempty"`
	Remove []string `json:"remove,omitempty"`
}

type library interface {
	Held() watch.View[[]wire.HeldImage]
	ImportedAt(name string) time.Time
	FetchImport(ctx context.Context, name string) error
	Remove(ctx context.Context, name string) (bool, error)
}

// follower tells the leader what the node has, and keeps its imported images as the cluster has them.
type follower struct {
	library library
	leader  interface {
		sync(context.Context, syncRequest) (syncAnswer, error)
	}
	contact watch.View[wire.Contact]
	health  *health.Reporter
}

// Run works until ctx ends.
func (f *follower) Run(ctx context.Context) error {
	var failingSince time.Time
	for retries := watch.Backoff(firstRetry, syncPeriod); ; {
		held, heldChanged := f.library.Held().Watch()
		_, contactChanged := f.contact.Watch()
		pause := syncPeriod
		if held != nil {
			answer, err := f.leader.sync(ctx, syncRequest{Held: importsFirst(held)})
			if err == nil {
				if err = f.obey(ctx, answer); err == nil {
					failingSince = time.Time{}
				} else if failingSince.IsZero() {
					failingSince = time.Now()
				}
				f.health.Set(missing(err, time.Since(failingSince)))
			}
			if err == nil || rpc.IsUnknownRoute(err) {
				retries = watch.Backoff(firstRetry, syncPeriod)
			} else {
				pause = retries.Step()
			}
		}
		if !watch.Wait(ctx, pause, heldChanged, contactChanged) {
			return nil
		}
	}
}

func importsFirst(held []wire.HeldImage) []wire.HeldImage {
	pulled := func(image wire.HeldImage) bool { return !image.Imported }
	imported := func(image wire.HeldImage) bool { return image.Imported }
	all := append(slices.DeleteFunc(slices.Clone(held), pulled), slices.DeleteFunc(slices.Clone(held), imported)...)
	return all[:min(len(all), maxHeld)]
}

// obey goes on past an image that fails, and returns the first failure.
func (f *follower) obey(ctx context.Context, answer syncAnswer) (failure error) {
	settled := func(name string) bool { return time.Since(f.library.ImportedAt(name)) > importGrace }
	for _, name := range answer.Remove {
		if settled(name) {
			if _, err := f.library.Remove(ctx, name); err != nil {
				slog.Warn("cannot remove an image", "image", name, "error", err)
			}
		}
	}
	for _, name := range answer.Fetch {
		if settled(name) {
			if err := f.library.FetchImport(ctx, name); err != nil {
				failure = cmp.Or(failure, fmt.Errorf("%s for %s: %w", name, platform.Native, err))
			}
		}
	}
	return failure
}

func missing(err error, lasting time.Duration) health.Condition {
	if err == nil || lasting < missingAfter {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.ImportMissing, Cause: health.Printable("cannot get the imported image " + err.Error()),
		Remedy: "It is tried again. Switch on a node that has it, or run `nodeinit image import` again. If you no longer need it, run `nodeinit image remove`.",
	}
}
