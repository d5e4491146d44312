// Package netboot has the leader answer blank machines that boot from the network, beside the LAN's own DHCP server.
//
// It only lists such a machine until that is approved. Then it gives it the running system of a node, to start as an installer.
// Its seed comes from the operator's command, and is only ever in the leader's memory.
package netboot

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	retryPause = 10 * time.Second
	// largestApproval has room for a seed with charts.
	largestApproval = 32 << 20
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	s := &service{plane: plane, health: plane.Board.Reporter()}
	return addon.Parts{
		Leader:   leader.Hooks{Duty: s.lead},
		Describe: func(status *api.Status) { s.with(func(r roster, _ time.Time) { status.Newcomers = r.list() }) },
		Routes: map[string]http.Handler{
			"POST " + wire.RouteApprove:            rpc.FullOnly(plane.Keys, rpc.Intake(plane.Keys, s.approve)),
			"GET " + wire.RouteBootFile + "{name}": rpc.FullOnly(plane.Keys, http.HandlerFunc(serveOwnFile)),
		},
	}
}}

type service struct {
	plane  *addon.ControlPlane
	health *health.Reporter

	mu sync.Mutex
	// roster is nil unless this node leads a cluster with netboot.
	roster roster
}

// with does nothing without a roster.
func (s *service) with(use func(r roster, now time.Time)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); s.roster != nil {
		s.roster.expire(now)
		use(s.roster, now)
	}
}

func (s *service) setRoster(r roster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roster = r
}

func (s *service) lead(ctx context.Context, term *leader.Term) error {
	return watch.While(ctx, s.plane.Config, func(c config.Config) bool { return c.Netboot }, func(ctx context.Context) error {
		s.setRoster(roster{})
		defer s.setRoster(nil)
		defer s.health.Clear()
		place := func(link network.Link) endpoint { return endpoint{link.Name, link.Index, link.Address.Addr()} }
		return watch.Each(ctx, s.plane.Link, place, func(ctx context.Context, at endpoint) error {
			for at.address.IsValid() {
				if err := (&server{service: s, term: term, endpoint: at}).run(ctx); ctx.Err() == nil {
					s.health.Set(health.Condition{
						Code: health.AddonFailing, Cause: fmt.Sprintf("machines cannot boot from the network: %v", err),
						Remedy: "It is tried again. Move a pod that has one of these ports on the host, or set `netboot: false`.",
					})
				}
				if !watch.Wait(ctx, retryPause) {
					break
				}
			}
			return nil
		})
	})
}

func (s *service) approve(ctx context.Context, _ rpc.Caller, body io.Reader) (approved api.Newcomer, err error) {
	var order wire.Approval
	if err := json.NewDecoder(io.LimitReader(body, largestApproval)).Decode(&order); err != nil {
		return approved, rpc.BadRequest("the seed is unreadable, or larger than 24 MiB: %v", err)
	}
	rpc.Audit(ctx, func() (string, bool) { return order.Machine, true })
	seed, _ := json.Marshal(order.Files) // They are bytes.
	if err = rpc.ErrNotLeader; !s.plane.Config.Get().Netboot {
		err = rpc.BadRequest("the cluster boots no machines from the network: put `netboot: true` into the seed, and run `nodeinit apply`")
	}
	s.with(func(r roster, now time.Time) { approved, err = r.approve(now, order.Machine, seed) })
	return approved, err
}
