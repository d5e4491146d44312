package follower

import (
	"context"
	"net/netip"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Remote is the leader, by way of the management API.
type Remote struct{ Client *rpc.Client }

// Offer tells it what the card says.
func (r Remote) Offer(ctx context.Context, at netip.Addr, card revision.Card) error {
	_, err := rpc.Trusted(rpc.Post[struct{}](ctx, r.Client, at.String(), wire.RouteCard, card))
	return err
}

// Fetch asks what the node is to run with.
func (r Remote) Fetch(ctx context.Context, at netip.Addr) (revision.Document, error) {
	return rpc.Trusted(rpc.Get[revision.Document](ctx, r.Client, at.String(), wire.RouteConfig))
}
