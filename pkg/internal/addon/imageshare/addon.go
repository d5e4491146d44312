// Package imageshare lets nodes fetch images from each other. The leader knows who has what, and records what each name
// stands for. Every node keeps all imported images, so that none is lost with a machine.
package imageshare

import (
	"net/http"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Addon declares it.
var Addon = addon.Addon{OnNode: onNode, OnControlPlane: onControlPlane}

func onNode(n *addon.Node) addon.Parts {
	others := remote{client: n.Client, keys: n.Keys, contact: n.Contact, self: n.Self}
	n.Images.Cluster = others
	return addon.Parts{
		Runners: []addon.Runner{
			&follower{library: n.Images, leader: others, contact: n.Contact, health: n.Board.Reporter()},
			prefetcher{n.Images},
		},
		Routes: map[string]http.Handler{"GET " + wire.RouteImageBlob: blobs(n.Images)},
	}
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	c := &cataloguer{
		store: plane.Store, nodes: plane.Leader.NodeStatuses, registries: plane.Images.Registry, shared: plane.SharedImages,
	}
	return addon.Parts{Leader: leader.Hooks{Duty: c.lead}, Routes: map[string]http.Handler{
		"POST " + wire.RouteSyncImages:  rpc.Intake(plane.Keys, c.sync),
		"GET " + wire.RouteLocateImage:  rpc.Query(plane.Keys, c.locate),
		"POST " + wire.RouteRecordImage: rpc.FullOnly(plane.Keys, rpc.Command(plane.Keys, c.record)),
		"GET " + wire.RouteListImages:   rpc.FullOnly(plane.Keys, rpc.Query(plane.Keys, c.list)),
	}}
}
