package images

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/content"
	ctrimages "github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/images/tarball"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// peerStall ends a download from a node that has stopped sending. Another may have the blob.
const peerStall = 15 * time.Second

// ErrNotHeld is a node's answer about a blob that it does not have. Unlike a failure, it is no reason to stop asking that node.
var ErrNotHeld = errors.New("the node does not have it")

// Cluster is the other nodes, as the library needs them.
type Cluster interface {
	// Locate returns nothing while no leader answers.
	Locate(ctx context.Context, name string) wire.ImageWhereabouts
	Open(ctx context.Context, holder netip.Addr, repository string, blob digest.Digest) (io.ReadCloser, error)
	// Record tells the cluster of an import, if this node's word counts.
	Record(ctx context.Context, record wire.ImageRecord) error
}

// peers fetches the blobs of one image from other nodes. Any of them may lie: the content store checks each digest.
type peers struct {
	cluster    Cluster
	into       content.Store
	room       func() int64
	repository string
	wire.ImageWhereabouts
}

func (l *Library) peersFor(ctx context.Context, s store, name string) *peers {
	p := &peers{cluster: l.Cluster, into: s.client.ContentStore(), room: l.room, repository: registry.Repository(name)}
	if l.Cluster != nil {
		p.ImageWhereabouts = l.Cluster.Locate(ctx, name)
	}
	return p
}

func (p *peers) fetch(ctx context.Context, blob ocispec.Descriptor) error {
	var failure error
	for _, holder := range slices.Clone(p.Holders) {
		err := p.fetchFrom(ctx, holder, blob)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if !errors.Is(err, ErrNotHeld) {
			slog.Warn("cannot fetch a part of an image from a node", "repository", p.repository, "address", holder, "error", err)
			failure = cmp.Or(failure, fmt.Errorf("fetch it from %s: %w", holder, err))
			p.Holders = slices.DeleteFunc(p.Holders, func(other netip.Addr) bool { return other == holder })
		}
	}
	return cmp.Or(failure, errors.New("no node that answers has it"))
}

func (p *peers) fetchFrom(ctx context.Context, holder netip.Addr, blob ocispec.Descriptor) error {
	// A name of its own, so that what a bad node has sent is never resumed.
	ref := "nodeinit-peer-" + rand.Text()
	writer, err := content.OpenWriter(ctx, p.into, content.WithRef(ref), content.WithDescriptor(blob))
	if errdefs.IsAlreadyExists(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _, _ = writer.Close(), p.into.Abort(context.WithoutCancel(ctx), ref) }() // After a commit there is nothing to abort.
	if err := tarball.CheckSize(blob.Size, p.room()); err != nil {
		return err
	}
	download, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(peerStall, func() { cancel(errors.New("the download has stalled")) })
	defer stall.Stop()
	body, err := p.cluster.Open(download, holder, p.repository, blob.Digest)
	if err != nil {
		return cmp.Or(context.Cause(download), err)
	}
	defer body.Close()
	// The time for which this node's own disk holds a read up is no stall.
	read := readerFunc(func(buffer []byte) (int, error) {
		stall.Reset(peerStall)
		defer stall.Stop()
		return body.Read(buffer)
	})
	if _, err := io.CopyN(writer, read, blob.Size); err != nil {
		return cmp.Or(context.Cause(download), err)
	}
	if err := writer.Commit(ctx, blob.Size, blob.Digest); !errdefs.IsAlreadyExists(err) {
		return err
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// SendBlob writes a part of one of the node's images. It must be of that repository, or a right to
// pull from any other would be enough to read it, by a manifest that names its digest.
func (l *Library) SendBlob(ctx context.Context, repository string, wanted digest.Digest, to io.Writer) error {
	s, err := connect(ctx, l.Socket, "")
	if err != nil {
		return err
	}
	defer s.close()
	return s.sendBlob(ctx, repository, wanted, to)
}

func (s store) sendBlob(ctx context.Context, repository string, wanted digest.Digest, to io.Writer) error {
	records, err := s.client.ImageService().List(ctx)
	if err != nil {
		return err
	}
	blobs := s.client.ContentStore()
	var found ocispec.Descriptor
	search := ctrimages.HandlerFunc(func(ctx context.Context, blob ocispec.Descriptor) ([]ocispec.Descriptor, error) {
		if blob.Digest == wanted {
			found = blob
		}
		children, _ := ctrimages.Children(ctx, blobs, blob) // Those of other platforms are missing.
		return children, nil
	})
	for _, record := range records {
		if found.Digest == "" && repository != "" && registry.Repository(record.Name) == repository {
			_ = ctrimages.Walk(ctx, search, record.Target) // The handler never fails.
		}
	}
	if found.Digest == "" {
		return ErrNotHeld
	}
	blob, err := blobs.ReaderAt(ctx, found)
	if errdefs.IsNotFound(err) {
		return ErrNotHeld
	} else if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.CopyBuffer(struct{ io.Writer }{to}, content.NewReader(blob), make([]byte, 1<<20))
	return err
}
