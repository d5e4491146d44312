package images

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// The sources of pinned images, beside the folder of the system images.
const (
	sourceSeed   = "seed"
	sourceImport = "import"
)

// Library is the users' images on this node.
type Library struct {
	Socket string
	// Dir is on the disk that holds the images.
	Dir      string
	Registry *registry.Client
	// Holdings is the result of Run. It is nil until containerd has been read.
	Holdings *watch.Value[platform.Holdings]
	// Cluster is set before anything runs, by the add-on that shares images.
	Cluster Cluster

	held watch.Value[[]wire.HeldImage]
	// changes counts what the library itself has done.
	changes watch.Value[uint64]
	// importing is held because containerd's importer names its writes after the archive's files.
	importing sync.Mutex
	// importedAt has the times of this run's imports, by name.
	importedAt sync.Map
}

// Held has the same images as Holdings, in the order of their names.
func (l *Library) Held() watch.View[[]wire.HeldImage] { return &l.held }

// ImportedAt returns when an archive last brought an image. It is zero if that was before the daemon started.
func (l *Library) ImportedAt(name string) time.Time {
	stored, _ := l.importedAt.Load(name)
	at, _ := stored.(time.Time)
	return at
}

// Result is what became of one image on this node.
type Result struct {
	Name, Digest string
	Platform     string
	// Skipped says why the node has no use for the image.
	Skipped string
}

// with runs a job under a lease, which shields what it writes until that has a name.
func (l *Library) with(ctx context.Context, source string, job func(context.Context, store) error) error {
	s, err := connect(ctx, l.Socket, source)
	if err != nil {
		return err
	}
	defer s.close()
	leased, release, err := s.client.WithLease(ctx)
	if err != nil {
		return fmt.Errorf("take a lease: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_ = release(ctx) // It expires by itself.
		l.changes.Update(func(n *uint64) { *n++ })
	}()
	return job(leased, s)
}

// usersName returns a full name, unless it is a system image's.
func usersName(image string) (string, error) {
	name, err := registry.FullName(image)
	if err == nil && strings.HasPrefix(name, platform.SystemImages) {
		return "", fmt.Errorf("%s is reserved for the images that come with every node", platform.SystemImages)
	}
	return name, err
}

// resultOf turns a mismatch into a result, since in a mixed cluster it is no failure.
func (s store) resultOf(ctx context.Context, name string, target ocispec.Descriptor, err error) (Result, error) {
	result := Result{Name: name, Digest: target.Digest.String()}
	if mismatch, ok := errors.AsType[*platform.Mismatch](err); ok {
		result.Skipped = mismatch.Error()
		return result, nil
	}
	if err != nil {
		return result, err
	}
	spec, err := containerd.NewImageWithPlatform(s.client, ctrimages.Image{Target: target}, s.node.Matcher()).Spec(ctx)
	result.Platform = platform.Names([]ocispec.Platform{spec.Platform})[0]
	return result, err
}

// Remove takes the name and the pin from an image, and reports whether the node had it.
// The kubelet's collector frees its space once no container uses it.
func (l *Library) Remove(ctx context.Context, image string) (had bool, _ error) {
	name, err := usersName(image)
	if err != nil {
		return false, err
	}
	err = l.with(ctx, "", func(ctx context.Context, s store) error { return s.client.ImageService().Delete(ctx, name) })
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// Platforms lists what an image is built for: by its registry, or else by this node's copy.
func (l *Library) Platforms(ctx context.Context, image string) ([]string, error) {
	name, err := registry.FullName(image)
	if err != nil {
		return nil, err
	}
	var listed []ocispec.Platform
	err = fmt.Errorf("there is no system image %s", name)
	if !strings.HasPrefix(name, platform.SystemImages) {
		listed, err = l.Registry.Platforms(ctx, name)
	}
	if err != nil {
		s, connectErr := connect(ctx, l.Socket, "")
		if connectErr != nil {
			return nil, err
		}
		defer s.close()
		if record, getErr := s.client.ImageService().Get(ctx, name); getErr == nil {
			listed, err = ctrimages.Platforms(ctx, s.client.ContentStore(), record.Target)
		}
	}
	return platform.Names(listed), err
}
