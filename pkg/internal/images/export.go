package images

import (
	"context"
	"fmt"
	"io"

	ctrarchive "github.com/containerd/containerd/v2/core/images/archive"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Export writes this node's platform of an image as an OCI archive, which Import takes.
func (l *Library) Export(ctx context.Context, name string, target ocispec.Descriptor, to io.Writer) error {
	s, err := connect(ctx, l.Socket, "")
	if err != nil {
		return err
	}
	defer s.close()
	err = ctrarchive.Export(ctx, s.client.ContentStore(), to, ctrarchive.WithManifest(target, name), ctrarchive.WithPlatform(s.node.Matcher()), ctrarchive.WithSkipDockerManifest())
	if err != nil {
		return fmt.Errorf("export %s: %w", name, err)
	}
	return nil
}
