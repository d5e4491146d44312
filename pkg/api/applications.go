package api

import (
	"context"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Application is a Deployment, StatefulSet or DaemonSet, or what leads to pods of no such kind.
type Application struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Kind      string `json:"kind"`
	Ready     int    `json:"ready"`
	Wanted    int    `json:"wanted"`
	// Trouble is why one of its pods is not ready.
	Trouble string   `json:"trouble,omitempty"`
	Images  []string `json:"images,omitempty"`
	// Links are URLs for what speaks HTTP, and else ADDRESS:PORT.
	Links []string `json:"links,omitempty"`
}

// Applications asks the leader at host. Unlike most questions, it needs Kubernetes.
func (c *Client) Applications(ctx context.Context, host string) ([]Application, error) {
	return rpc.Trusted(rpc.Get[[]Application](ctx, c.peer, host, wire.RouteApplications))
}
