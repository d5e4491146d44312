package scrape

import (
	"context"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Addon declares it.
var Addon = addon.Addon{
	Controller: func(ctx context.Context, c addon.Controllers) error { return keepStandIns(ctx, c.Client, c.Config) },
	OnNode: func(n *addon.Node) addon.Parts {
		return addon.Parts{Runners: []addon.Runner{&Gate{Port: cluster.ProxyMetricsPort, Part: cluster.KubeProxy, Node: n.Kubernetes}}}
	},
	OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
		return addon.Parts{Runners: []addon.Runner{&Gate{Port: cluster.EtcdHTTPPort, TLS: plane.Store.TLS(), Node: plane.Kubernetes}}}
	},
}
