package api

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// AlertTest says whom a test has reached, each by its host. One that is not configured is empty.
type AlertTest struct {
	Receiver  string `json:"receiver,omitempty"`
	Format    string `json:"format,omitempty"`
	Heartbeat string `json:"heartbeat,omitempty"`
}

// TestAlerts has the node at host send a message, and call the heartbeat. It needs no leader.
func (c *Client) TestAlerts(ctx context.Context, host string) (reached AlertTest, _ error) {
	err := c.order(host, func() (err error) {
		reached, err = rpc.Trusted(rpc.Post[AlertTest](ctx, c.peer, host, wire.RouteTestAlerts, struct{}{}))
		return err
	})
	return reached, err
}

// Event is something that the cluster has done or noticed.
type Event struct {
	Time time.Time `json:"time"`
	What string    `json:"what"`
	Why  string    `json:"why,omitempty"`
}

// Timeline asks the leader at host for the latest events, the oldest first.
func (c *Client) Timeline(ctx context.Context, host string) ([]Event, error) {
	return rpc.Trusted(rpc.Get[[]Event](ctx, c.peer, host, wire.RouteTimeline))
}
