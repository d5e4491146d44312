package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/remotes"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

const (
	pullAttempts   = 5
	firstPullRetry = time.Second
	// stallTimeout ends a download that has stopped. The next attempt resumes it.
	stallTimeout = time.Minute
)

// Pull fetches this node's platform of an image, as its registry has it now.
func (l *Library) Pull(ctx context.Context, image string, progress *watch.Value[rpc.Progress]) (result Result, _ error) {
	name, err := usersName(image)
	if err != nil {
		return result, err
	}
	err = l.with(ctx, "", func(ctx context.Context, s store) (err error) {
		if s.hasImport(ctx, name) {
			return fmt.Errorf("%s was imported, and stays as it is: run `nodeinit image remove` first", name)
		}
		result, err = s.pull(ctx, l.Registry, l.peersFor(ctx, s, name), name, progress)
		return err
	})
	return result, err
}

// pull keeps what an attempt has fetched for the next, by the caller's lease.
func (s store) pull(ctx context.Context, from *registry.Client, near *peers, name string, progress *watch.Value[rpc.Progress]) (Result, error) {
	for attempt, pause := 1, firstPullRetry; ; attempt, pause = attempt+1, 2*pause {
		target, err := s.pullOnce(ctx, from, near, name, progress)
		_, mismatch := errors.AsType[*platform.Mismatch](err)
		if err == nil || mismatch || registry.IsFinal(err) || attempt == pullAttempts {
			return s.resultOf(ctx, name, target, err)
		}
		progress.Update(func(p *rpc.Progress) {
			p.Note = fmt.Sprintf("attempt %d of %d failed: %v", attempt, pullAttempts, err)
		})
		if !watch.Wait(ctx, pause) {
			return Result{}, err
		}
	}
}

func (s store) pullOnce(ctx context.Context, from *registry.Client, near *peers, name string, progress *watch.Value[rpc.Progress]) (ocispec.Descriptor, error) {
	image, err := from.Resolve(ctx, name, registry.Login{})
	if err != nil {
		return image.Target, err
	}
	d := newDownload(s, image, progress)
	return image.Target, s.ensure(ctx, name, image.Target, func(ctx context.Context, blob ocispec.Descriptor) error {
		_ = near.fetch(ctx, blob) // The download passes over what that has stored, and fetches the rest.
		return d.fetch(ctx, blob)
	})
}

// download is one attempt to fetch an image, a blob at a time.
type download struct {
	into     content.Store
	from     remotes.Fetcher
	progress *watch.Value[rpc.Progress]
	// sizes are of the layers that are still to come.
	sizes       map[digest.Digest]int64
	done, total int64
}

func newDownload(s store, image registry.Image, progress *watch.Value[rpc.Progress]) *download {
	return &download{into: s.client.ContentStore(), from: image.Fetcher, progress: progress, sizes: map[digest.Digest]int64{}}
}

func (d *download) fetch(ctx context.Context, blob ocispec.Descriptor) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errors.New("the download has stalled")) })
	defer stall.Stop()
	size := d.sizes[blob.Digest]
	delete(d.sizes, blob.Digest)

	err := remotes.Fetch(ctx, d.into, remotes.FetcherFunc(func(ctx context.Context, blob ocispec.Descriptor) (io.ReadCloser, error) {
		body, err := d.from.Fetch(ctx, blob)
		return &meter{ReadCloser: body, reached: func(offset int64) {
			// Syncing a large layer to an SD card is no stall.
			if stall.Stop(); offset < blob.Size {
				stall.Reset(stallTimeout)
			}
			d.report(min(offset, size))
		}}, err
	}), blob)
	if errdefs.IsFailedPrecondition(err) {
		_ = d.into.Abort(ctx, remotes.MakeRefKey(ctx, blob)) // It came out wrong, and must not be resumed.
	}
	if err != nil && !errdefs.IsAlreadyExists(err) {
		return cmp.Or(context.Cause(ctx), err)
	}
	if ctrimages.IsManifestType(blob.MediaType) {
		children, err := ctrimages.Children(ctx, d.into, blob)
		if err != nil {
			return err
		}
		for _, child := range children {
			d.total += child.Size - d.sizes[child.Digest]
			d.sizes[child.Digest] = child.Size
		}
	}
	d.done += size
	d.report(0)
	return nil
}

func (d *download) report(partial int64) {
	progress := rpc.Progress{Done: d.done + partial, Total: d.total}
	if d.total > 0 && d.done == d.total {
		progress.Note = noteUnpacking
	}
	d.progress.Set(progress)
}

const noteUnpacking = "unpacking"

// meter follows the position in a stream.
type meter struct {
	io.ReadCloser
	offset  int64
	reached func(offset int64)
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	if n > 0 {
		m.offset += int64(n)
		m.reached(m.offset)
	}
	return n, err
}

// Seek is how containerd resumes a download.
func (m *meter) Seek(offset int64, whence int) (_ int64, err error) {
	seeker, ok := m.ReadCloser.(io.Seeker)
	if !ok {
		return 0, errors.ErrUnsupported
	}
	m.offset, err = seeker.Seek(offset, whence)
	return m.offset, err
}
