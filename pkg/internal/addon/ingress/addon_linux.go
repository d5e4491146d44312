// Package ingress serves Ingresses and the Gateway API, with names under .local and certificates.
//
// The leader translates the objects into a table, and chooses up to three nodes with the full token. Those run the proxy,
// and keep their table while the control plane is down. A LoadBalancer Service leads each address to them.
package ingress

import (
	_ "embed"
	"net/http"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/translate"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

//go:embed objects.yaml
var template string

// Addon declares it.
var Addon = addon.Addon{Objects: addObjects, Controller: keepDefinitions, OnControlPlane: onControlPlane, ControlPlaneUnits: []units.Name{unit}}

func addObjects(objects *managed.Objects, config component.AddonsConfig) error {
	return managed.Add(objects, config.Settings.Has(cluster.Ingress), struct{ Class, Controller string }{translate.Class, translate.Controller}, template)
}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	l := &Leader{Cluster: plane.Keys.Cluster(), Config: plane.Config, Self: plane.Self, Admin: plane.Admin, Health: plane.Board.Reporter()}
	node := &Node{Client: plane.Client, Units: plane.Units, Link: plane.Link, Contact: plane.Contact, Health: plane.Board.Reporter(), NamesHealth: plane.Board.Reporter()}
	return addon.Parts{
		Runners: []addon.Runner{node},
		Leader:  leader.Hooks{Duty: l.Lead},
		Routes: map[string]http.Handler{
			"POST " + wire.RouteIngress: rpc.FullOnly(plane.Keys, rpc.Command(plane.Keys, l.answer)),
			"GET " + wire.RouteLocalCA:  rpc.FullOnly(plane.Keys, rpc.Query(plane.Keys, l.root)),
		},
	}
}
