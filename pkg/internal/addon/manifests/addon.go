package manifests

import "github.com/nodeinit/nodeinit/pkg/internal/addon"

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	applier := &Applier{Dir: plane.Dir, Config: plane.Config, Admin: plane.Admin, Salt: plane.FoundingToken, Health: plane.Board.Reporter()}
	return addon.Parts{Runners: []addon.Runner{applier}, ActedOn: applier.ActedOn}
}}
