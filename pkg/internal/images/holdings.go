package images

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// holdingsPeriod makes up for any event that was missed.
	holdingsPeriod = time.Minute
	// settleTime lets one pull give an image all of its names.
	settleTime = 500 * time.Millisecond
)

// Run keeps Holdings and Held current until ctx ends.
func (l *Library) Run(ctx context.Context) error {
	for live := true; live; live = watch.Wait(ctx, time.Second) {
		if err := l.follow(ctx); err != nil {
			slog.Debug("cannot list the images", "error", err)
		}
	}
	return nil
}

// follow lasts as long as containerd runs.
func (l *Library) follow(ctx context.Context) error {
	s, err := connect(ctx, l.Socket, "")
	if err != nil {
		return err
	}
	defer s.close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var announced watch.Value[uint64]
	go func() {
		for events, ended := s.client.Subscribe(ctx, `topic~="^/images/"`); ; {
			select {
			case <-events:
				announced.Update(func(n *uint64) { *n++ })
			case err := <-ended:
				cancel(err)
				return
			}
		}
	}()
	for known := (map[digest.Digest]platform.Set{}); ; {
		_, changed := announced.Watch()
		records, err := s.list(ctx)
		if err != nil {
			return err
		}
		var holdings platform.Holdings
		holdings, known = s.holdings(ctx, records, known)
		l.Holdings.Set(holdings)
		l.held.Set(heldOf(records, holdings))
		if !watch.Wait(ctx, holdingsPeriod, changed) || !watch.Wait(ctx, settleTime) {
			return context.Cause(ctx)
		}
	}
}

func (s store) list(ctx context.Context) ([]ctrimages.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, holdingsPeriod)
	defer cancel()
	return s.client.ImageService().List(ctx)
}

// heldOf is never nil. It leaves out a name that is only the digest of an image with a tag.
func heldOf(records []ctrimages.Image, holdings platform.Holdings) []wire.HeldImage {
	tagged := map[string]bool{}
	for _, record := range records {
		if !strings.Contains(record.Name, "@") {
			tagged[registry.Repository(record.Name)+"@"+record.Target.Digest.String()] = true
		}
	}
	held := []wire.HeldImage{}
	for _, record := range records {
		imported := record.Labels[sourceLabel] == sourceImport
		if _, ofUsers := holdings[record.Name]; ofUsers && (imported || !tagged[record.Name]) {
			held = append(held, wire.HeldImage{Name: record.Name, Target: Plain(record.Target), Imported: imported})
		}
	}
	slices.SortFunc(held, func(a, b wire.HeldImage) int { return strings.Compare(a.Name, b.Name) })
	return held
}

// Plain leaves out all of a descriptor that is not needed to fetch it.
func Plain(d ocispec.Descriptor) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: d.MediaType, Digest: d.Digest, Size: d.Size}
}

// holdings reads the platforms only of targets that are not known yet, and returns those known now.
func (s store) holdings(ctx context.Context, records []ctrimages.Image, known map[digest.Digest]platform.Set) (platform.Holdings, map[digest.Digest]platform.Set) {
	ctx, cancel := context.WithTimeout(ctx, holdingsPeriod)
	defer cancel()
	holdings, nowKnown := platform.Holdings{}, map[digest.Digest]platform.Set{}
	for _, record := range records {
		set, read := known[record.Target.Digest]
		switch {
		case strings.HasPrefix(record.Name, platform.SystemImages) || !strings.Contains(record.Name, "/"):
			continue
		case record.Labels[sourceLabel] == sourceImport:
			// An archive may lack platforms that its index lists, so each node speaks for itself.
			holdings[record.Name] = platform.Set{s.node}
			continue
		case !read:
			listed, err := ctrimages.Platforms(ctx, s.client.ContentStore(), record.Target)
			if err != nil {
				continue // It is being deleted.
			}
			set = platform.Runnable(listed)
		}
		holdings[record.Name], nowKnown[record.Target.Digest] = set, set
	}
	return holdings, nowKnown
}
