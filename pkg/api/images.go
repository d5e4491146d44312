package api

import (
	"context"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/images/tarball"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Image is what became of an image on one node.
type Image struct {
	// Name is the full name, such as docker.io/library/nginx:latest.
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Platform is the one that the node took, such as linux/arm/v6.
	Platform string `json:"platform,omitempty"`
	// Skipped is set instead if the image has none for the node, and names its platforms and the node's.
	Skipped string `json:"skipped,omitempty"`
}

// Progress is how far a node is with a transfer.
type Progress struct {
	// Done and Total count bytes. Total is zero while the node does not know it.
	Done, Total int64
	// Note says what the node is doing, if that is not transferring.
	Note string
}

// PullImage has the node at host fetch its own platform of an image. report may be nil.
func (c *Client) PullImage(ctx context.Context, host, image string, report func(Progress)) (Image, error) {
	return imageTask[Image](ctx, c, host, wire.RoutePullImage, image, report)
}

// ImportImages loads an OCI or Docker archive on the node at host, and pins its
// images. A name, if given, replaces the archive's own. report may be nil.
func (c *Client) ImportImages(ctx context.Context, host string, archive io.Reader, name string, report func(Progress)) ([]Image, error) {
	query := url.Values{"image": {name}}
	if sized, ok := archive.(interface{ Size() int64 }); ok {
		query.Set("size", strconv.FormatInt(sized.Size(), 10)) // A node without the room then says so at once.
	}
	return task[[]Image](ctx, c, host, wire.RouteImportImages+"?"+query.Encode(), archive, report)
}

// CheckImageArchive fails if a file is no whole OCI or Docker archive, or is too large for any node.
// It reports whether an image in it has a name.
func CheckImageArchive(file io.ReaderAt, size int64) (named bool, _ error) {
	return tarball.CheckFile(file, size)
}

// RemoveImage takes an image from the node at host, and reports whether it had it.
func (c *Client) RemoveImage(ctx context.Context, host, image string) (bool, error) {
	return imageTask[bool](ctx, c, host, wire.RouteRemoveImage, image, nil)
}

// ForgetImage tells the leader at host that an import is removed, so that no node fetches it again, and those that are off drop it later.
func (c *Client) ForgetImage(ctx context.Context, host, image string) error {
	return c.order(host, func() error {
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer, host, wire.RouteRecordImage, wire.ImageRecord{Name: image, Removed: max(1, time.Now().Unix())}))
		if rpc.IsUnknownRoute(err) {
			return nil // That release keeps no record.
		}
		return err
	})
}

// ListedImage is one content of one name.
type ListedImage struct {
	Name     string `json:"name"`
	Digest   string `json:"digest"`
	Imported bool   `json:"imported"`
	// Nodes are those that answer and have it.
	Nodes []string `json:"nodes"`
}

// Images asks the leader at host which images are where.
func (c *Client) Images(ctx context.Context, host string) (images []ListedImage, _ error) {
	err := c.order(host, func() (err error) {
		images, err = rpc.Trusted(rpc.Get[[]ListedImage](ctx, c.peer, host, wire.RouteListImages))
		return err
	})
	return images, err
}

// ImagePlatforms asks the node at host what an image is built for. It answers
// from the registry, through its mirrors, or else from its own copy.
func (c *Client) ImagePlatforms(ctx context.Context, host, image string) ([]string, error) {
	return imageTask[[]string](ctx, c, host, wire.RouteImagePlatforms, image, nil)
}

func imageTask[Out any](ctx context.Context, c *Client, host, route, image string, report func(Progress)) (Out, error) {
	return task[Out](ctx, c, host, route+"?image="+url.QueryEscape(image), nil, report)
}

func task[Out any](ctx context.Context, c *Client, host, route string, body io.Reader, report func(Progress)) (result Out, _ error) {
	err := c.order(host, func() (err error) {
		result, err = rpc.Follow[Out](ctx, c.peer, host, route, body, func(p rpc.Progress) {
			if report != nil {
				report(Progress(p))
			}
		})
		return err
	})
	return result, err
}
