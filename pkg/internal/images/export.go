package images

import (
	"context"
	"fmt"
	"io"

	ctrimages "github.com/containerd/containerd/v2/core/images"
	ctrarchive "github.com/containerd/containerd/v2/core/images/archive"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Export writes this node's platform of an image as an OCI archive.
func (l *Library) Export(ctx context.Context, name string, target ocispec.Descriptor, to io.Writer) error {
	s, err := connect(ctx, l.Socket, "")
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.export(ctx, name, target, to); err != nil {
		return fmt.Errorf("export %s: %w", name, err)
	}
	return nil
}

func (s store) export(ctx context.Context, name string, target ocispec.Descriptor, to io.Writer) error {
	blobs, matcher, written := s.client.ContentStore(), s.node.Matcher(), &countingWriter{Writer: to}
	manifest, err := ctrimages.Manifest(ctx, blobs, target, matcher)
	if err == nil {
		err = ctrarchive.Export(ctx, blobs, written, ctrarchive.WithManifest(target, name), ctrarchive.WithPlatform(matcher), ctrarchive.WithSkipDockerManifest())
	}
	// containerd leaves out an image that it fails to look up, and writes an empty archive: two small files, and its end.
	const emptyArchive = 3 << 10
	if err == nil && written.count <= emptyArchive+manifest.Config.Size {
		err = fmt.Errorf("containerd has written only %d bytes", written.count)
	}
	return err
}

type countingWriter struct {
	io.Writer
	count int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	c.count += int64(len(p))
	return c.Writer.Write(p)
}

// Restore takes what Export has written as an import. It goes by the target, since the node that wrote the archive may have lied.
func (l *Library) Restore(ctx context.Context, name string, target ocispec.Descriptor, archive io.Reader) error {
	l.importing.Lock()
	defer l.importing.Unlock()
	return l.with(ctx, sourceImport, func(ctx context.Context, s store) error { return s.restore(ctx, name, target, archive, l.room()) })
}

func (s store) restore(ctx context.Context, name string, target ocispec.Descriptor, archive io.Reader, room int64) error {
	if _, err := s.ingest(ctx, archive, room); err != nil {
		return err
	}
	return s.ensure(ctx, name, target, s.isPresent)
}
