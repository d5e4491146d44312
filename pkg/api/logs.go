package api

import (
	"context"
	"io"
	"net/url"
	"strconv"

	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// LogSelection is a part of a node's journal. The zero value is all of this boot.
type LogSelection struct {
	// Unit is a systemd unit, "audit", "etcd", "addons" or "kernel".
	Unit string
	// Lines keeps only that many at the end.
	Lines int
	// Previous selects the boot before this one.
	Previous bool
	// Follow goes on until the context ends.
	Follow bool
}

// Logs copies the journal of the node at host, which has taken the seed's secrets out.
func (c *Client) Logs(ctx context.Context, host string, want LogSelection, to io.Writer) error {
	query := url.Values{"unit": {want.Unit}, "lines": {strconv.Itoa(want.Lines)}}
	if want.Previous {
		query.Set("previous", "1")
	}
	if want.Follow {
		query.Set("follow", "1")
	}
	return c.order(host, func() error { return c.peer.Download(ctx, host, wire.RouteLogs+"?"+query.Encode(), to) })
}

// Inspect copies a text about the units, disks, memory and network of the node at host. Its layout may change.
func (c *Client) Inspect(ctx context.Context, host string, to io.Writer) error {
	return c.order(host, func() error { return c.peer.Download(ctx, host, wire.RouteSystem, to) })
}
