// Package alerts tells a person what needs one, and calls a heartbeat while nothing does.
//
// The leader keeps what it has told in etcd, so the next goes on from there. Without a leader, the nodes agree on one that says so.
package alerts

import (
	"context"
	"net/http"
	"net/netip"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	out := sender{config: plane.Config}
	lead := &teller{config: plane.Config, out: out, status: plane.Status, notes: plane.Store, self: plane.Self, health: plane.Board.Reporter()}
	lookout := &outageWatcher{
		config: plane.Config, self: plane.Self, assignment: plane.Assignment, contact: plane.Contact, hints: plane.Hints, out: out,
		file: state.File[outage]{Path: filepath.Join(plane.Dir, "outage.json"), Format: 1}, takeOver: lead.takeOver,
		ask: func(ctx context.Context, address netip.Addr, own outage) (standing, error) {
			return rpc.Trusted(rpc.Post[standing](ctx, plane.Client, address.String(), wire.RouteOutage, own))
		},
	}
	test := func(ctx context.Context, _ rpc.Caller, _ struct{}) (api.AlertTest, error) {
		return out.test(ctx, plane.Self.Get().Name)
	}
	return addon.Parts{
		Runners: []addon.Runner{lookout},
		Leader:  leader.Hooks{Duty: func(ctx context.Context, t *leader.Term) error { return lead.run(ctx, t) }},
		Routes: map[string]http.Handler{
			"POST " + wire.RouteTestAlerts: rpc.FullOnly(plane.Keys, rpc.Command(plane.Keys, test)),
			"POST " + wire.RouteOutage:     rpc.FullOnly(plane.Keys, rpc.Command(plane.Keys, lookout.answer)),
		},
	}
}}
