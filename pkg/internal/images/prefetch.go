package images

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	ctrimages "github.com/containerd/containerd/v2/core/images"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// registryPatience is how long a pod waits for a registry when other nodes have its image.
const registryPatience = 4 * time.Second

// ErrImportMissing fails a pull, since a registry may have another image under an import's name.
var ErrImportMissing = errors.New("the image was imported, and cannot be fetched from another node")

// Prefetch comes before containerd's pull for a pod, and fetches what other nodes have of the image. It then calls
// pull, while nothing can collect that. If the image is whole and has its name, no registry is to be asked any more.
func (l *Library) Prefetch(ctx context.Context, image string, login registry.Login, pull func(whole bool)) error {
	name, err := usersName(image)
	if err != nil {
		return err
	}
	return l.with(ctx, "", func(ctx context.Context, s store) error {
		whole, err := l.prefetch(ctx, s, name, login)
		if errors.Is(err, ErrImportMissing) {
			return err
		} else if err != nil {
			slog.Info("an image is left to its registry", "image", name, "error", err)
		}
		pull(whole && err == nil)
		return nil
	})
}

func (l *Library) prefetch(ctx context.Context, s store, name string, login registry.Login) (whole bool, _ error) {
	if s.hasImport(ctx, name) {
		return true, nil
	}
	near := l.peersFor(ctx, s, name)
	if near.Record.Imported {
		if _, err := l.ensureRecorded(ctx, s, name, near); err != nil {
			return false, fmt.Errorf("%w: %w", ErrImportMissing, err)
		}
		return true, nil
	}
	if len(near.Holders) == 0 {
		return false, nil
	}
	// The registry says what the name stands for, and whether this pod may have it.
	asking, cancel := context.WithTimeout(ctx, registryPatience)
	defer cancel()
	remote, err := l.Registry.Resolve(asking, name, login)
	if registry.IsRefusal(err) {
		return false, nil
	} else if err != nil {
		return l.ensureRecorded(ctx, s, name, near)
	}
	fromRegistry := newDownload(s, remote, new(watch.Value[rpc.Progress]))
	return false, s.copy(ctx, name, remote.Target, func(ctx context.Context, blob ocispec.Descriptor) error {
		// containerd is faster at the layers that no node has. The rest is needed here, to find the layers.
		if near.fetch(ctx, blob) == nil || ctrimages.IsLayerType(blob.MediaType) {
			return nil
		}
		return fromRegistry.fetch(ctx, blob)
	})
}

// ensureRecorded stores an image by the cluster's word alone, if it has given that.
func (l *Library) ensureRecorded(ctx context.Context, s store, name string, near *peers) (recorded bool, _ error) {
	target, recorded := near.Record.Targets[s.node]
	if !recorded || near.Record.NeedsLogin && !l.Registry.HasLogin(name) {
		return false, nil
	}
	if near.Record.Imported {
		s.source = sourceImport
	}
	return true, s.ensure(ctx, name, target, near.fetch)
}

func (s store) hasImport(ctx context.Context, name string) bool {
	record, err := s.client.ImageService().Get(ctx, name)
	return err == nil && record.Labels[sourceLabel] == sourceImport
}

// FetchImport stores an image that was imported on other nodes.
func (l *Library) FetchImport(ctx context.Context, name string) error {
	l.importing.Lock()
	defer l.importing.Unlock()
	return l.with(ctx, "", func(ctx context.Context, s store) error {
		near := l.peersFor(ctx, s, name)
		if !near.Record.Imported {
			return errors.New("the leader does not say where it is")
		}
		_, err := l.ensureRecorded(ctx, s, name, near)
		return err
	})
}
