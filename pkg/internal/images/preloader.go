package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/containerd/errdefs"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

const (
	firstPreloadRetry = 10 * time.Second
	// preloadRecheck also keeps an image that is not to be had within a registry's rate limit.
	preloadRecheck = time.Hour
)

// Preloader keeps the seed's images on the node, pinned. It pulls only those that are missing.
type Preloader struct {
	Library *Library
	Config  watch.View[config.Config]
	// Imported says that containerd is up and has the system images, which come first.
	Imported watch.View[bool]
	Health   *health.Reporter
}

// Run tries until ctx ends.
func (p *Preloader) Run(ctx context.Context) error {
	if _, err := p.Imported.Await(ctx, func(imported bool) bool { return imported }); err != nil {
		return err
	}
	retries := watch.Backoff(firstPreloadRetry, preloadRecheck/4)
	for {
		var condition health.Condition
		wanted, configChanged := p.Config.Watch()
		err := p.Library.with(ctx, sourceSeed, func(ctx context.Context, s store) error {
			condition = p.preloadAll(ctx, s, wanted.Images)
			return nil
		})
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure.
		}
		if err != nil {
			condition = pullFailing(err)
		}
		p.Health.Set(condition)
		pause := preloadRecheck
		if condition.Code == health.PullFailing {
			pause = retries.Step()
		}
		// An import may bring what a pull could not.
		_, changed := p.Library.changes.Watch()
		if !watch.Wait(ctx, pause, changed, configChanged) {
			return nil
		}
	}
}

func (p *Preloader) preloadAll(ctx context.Context, s store, images []string) health.Condition {
	var failure error
	var mismatch health.Condition
	wanted := map[string]bool{}
	for _, name := range images {
		wanted[name] = true
		result, err := p.preload(ctx, s, name)
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", name, err))
		} else if result.Skipped != "" && mismatch.Code == "" {
			mismatch = health.Condition{
				Code: health.ImageMismatch, Cause: result.Skipped,
				Remedy: "Its pods run on other nodes. To silence this, give this machine other images with `nodeinit apply --machine`.",
			}
		}
	}
	if failure = errors.Join(failure, s.unpinOthers(ctx, wanted)); failure != nil {
		return pullFailing(failure)
	}
	return mismatch
}

func (p *Preloader) preload(ctx context.Context, s store, name string) (Result, error) {
	record, err := s.client.ImageService().Get(ctx, name)
	if errdefs.IsNotFound(err) {
		if _, err := usersName(name); err != nil {
			return Result{}, err
		}
		near := p.Library.peersFor(ctx, s, name)
		result, err := s.pull(ctx, p.Library.Registry, near, name, new(watch.Value[rpc.Progress]))
		if err != nil && !registry.IsRefusal(err) {
			if recorded, failure := p.Library.ensureRecorded(ctx, s, name, near); recorded && failure == nil {
				return Result{}, nil
			}
		}
		return result, err
	}
	if err == nil && record.Labels[pinnedLabel] == "" {
		err = s.name(ctx, name, record.Target)
	}
	return Result{}, err
}

func pullFailing(err error) health.Condition {
	return health.Condition{
		Code: health.PullFailing, Cause: "cannot pull the seed's images: " + err.Error(),
		Remedy: "It is tried again. Where no registry can be reached, use `nodeinit image import`.",
	}
}
