package api

import (
	"context"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// LocalCA asks the leader at host for the root of the certificates for names under .local, as PEM.
func (c *Client) LocalCA(ctx context.Context, host string) (string, error) {
	return rpc.Trusted(rpc.Get[string](ctx, c.peer, host, wire.RouteLocalCA))
}
