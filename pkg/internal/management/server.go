// Package management serves a node's management API.
package management

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/recovery"
	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/journal"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/auditlog"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/updater"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// forwardTimeout is short, because a node can still answer for itself.
const forwardTimeout = 3 * time.Second

// Server answers other nodes and the operator. It needs neither etcd nor Kubernetes.
type Server struct {
	Keys   *pki.Keyring
	Key    ed25519.PrivateKey
	Client *rpc.Client
	// Leader answers rpc.ErrNotLeader for as long as the node does not lead.
	Leader *leader.Leader
	// Recovery is nil on a node with a worker token.
	Recovery     *recovery.Recovery
	Images       *images.Library
	Updater      *updater.Updater
	Journal      journal.Reader
	Self         watch.View[wire.Report]
	Assignment   watch.View[wire.Assignment]
	Contact      watch.View[wire.Contact]
	Surroundings watch.View[wire.Surroundings]
	// Describe has what adds to the leader's status.
	Describe []func(*api.Status)
	// Kubeconfig is the leader's. It is nil on a node with a worker token, as is MayCatchUp.
	Kubeconfig func(context.Context, wire.AccessOrder) (wire.Kubeconfig, error)
	// MayCatchUp reports whether a node whose token no longer counts may call wire.RouteTokens.
	MayCatchUp func(cluster.NodeID) bool
	Audit      auditlog.Log
	// Reached is set once another machine has called.
	Reached *watch.Value[bool]
	// Addons are more routes, each of which checks its callers itself.
	Addons []map[string]http.Handler
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", cluster.ManagementPort))
	if err != nil {
		return fmt.Errorf("serve the management API: %w", err)
	}
	return limit.Management.Serve(ctx, listener, paced(s.currentTLS()), s.guard(s.audited(s.routes())))
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+wire.RouteNode, rpc.Query(s.Keys, s.report))
	mux.Handle("GET "+wire.RouteStatus, rpc.Query(s.Keys, s.status))
	mux.Handle("POST "+wire.RouteCheckIn, rpc.Command(s.Keys, s.Leader.CheckIn))
	mux.Handle("POST "+wire.RouteCredentials, rpc.Command(s.Keys, s.Leader.Credentials))
	mux.Handle("POST "+wire.RouteKubeconfig, rpc.Query(s.Keys, s.kubeconfig))
	mux.Handle("GET "+wire.RouteTunnel, rpc.Switch(s.Keys, s.Leader.Tunnel))
	mux.Handle("GET "+wire.RouteThrough, rpc.Switch(s.Keys, s.Leader.Through))
	mux.Handle("GET "+wire.RouteSources, rpc.Query(s.Keys, s.Leader.Sources))
	mux.Handle("GET "+wire.RouteBundle, rpc.Stream(s.serveBundle))
	for route, handler := range s.imageRoutes() {
		mux.Handle("POST "+route, rpc.FullOnly(s.Keys, handler))
	}
	for route, handler := range s.logRoutes() {
		mux.Handle("GET "+route, rpc.FullOnly(s.Keys, handler))
	}
	for _, routes := range s.Addons {
		for route, handler := range routes {
			mux.Handle(route, handler)
		}
	}
	if s.Recovery != nil {
		for route, handler := range map[string]http.Handler{
			"GET " + wire.RouteBackup:    rpc.Output(s.Recovery.Backup),
			"POST " + wire.RouteRestore:  rpc.Intake(s.Keys, s.Recovery.Restore),
			"POST " + wire.RouteRecover:  rpc.Command(s.Keys, s.Recovery.Recover),
			"POST " + wire.RouteRelease:  rpc.Command(s.Keys, s.Recovery.Release),
			"POST " + wire.RouteRemove:   rpc.Command(s.Keys, s.Leader.Remove),
			"POST " + wire.RouteReboot:   rpc.Command(s.Keys, s.Leader.Reboot),
			"POST " + wire.RouteShutdown: rpc.Command(s.Keys, s.Leader.Shutdown),
			"POST " + wire.RouteHalt:     rpc.Command(s.Keys, s.Leader.Halt),
			"POST " + wire.RouteRename:   rpc.Command(s.Keys, s.Leader.Rename),
			"GET " + wire.RouteStakes:    rpc.Query(s.Keys, s.Leader.Stakes),
			"POST " + wire.RouteUpgrade:  rpc.Command(s.Keys, s.upgrade),
			"POST " + wire.RouteBundle:   rpc.Task(s.takeBundle),
		} {
			mux.Handle(route, rpc.FullOnly(s.Keys, handler))
		}
	}
	return mux
}

func (s *Server) report(ctx context.Context, caller rpc.Caller, query url.Values) (wire.Versioned[wire.Report], error) {
	ctx, cancel := context.WithTimeout(ctx, wire.ReportHold)
	defer cancel()
	shown := func(r wire.Report) wire.Versioned[wire.Report] {
		if s.Assignment.Get().Revoked.Removes(caller.ID) {
			// That is enough to find the leader, and hear from it of the removal or a reset.
			r = wire.Report{ID: r.ID, Address: r.Address, ClusterID: r.ClusterID, ClusterEpoch: r.ClusterEpoch, Contacts: r.Contacts, Leads: r.Leads}
		}
		return wire.Version(r)
	}
	report, _ := s.Self.Await(ctx, func(r wire.Report) bool { return shown(r).Digest != query.Get("have") })
	return shown(report), nil
}

// status is the leader's if it can be had, and else what this node sees for itself.
func (s *Server) status(ctx context.Context, _ rpc.Caller, query url.Values) (api.Status, error) {
	if status, err := s.LeaderStatus(); err == nil {
		return status, nil
	}
	if leader, ok := s.forwardTo(query); ok {
		ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
		defer cancel()
		if status, err := rpc.Trusted(rpc.Get[api.Status](ctx, s.Client, leader, wire.RouteStatus+forwarded)); err == nil && status.Leader != "" {
			return status, nil
		}
	}
	assignment := s.Assignment.Get()
	self := wire.PeerStatus{Report: s.Self.Get(), Full: s.Keys.IsFull()}
	return summarize(assignment, "", ownView(self, assignment, s.Surroundings.Get())), nil
}

func (s *Server) kubeconfig(ctx context.Context, caller rpc.Caller, query url.Values) (wire.Kubeconfig, error) {
	var kubeconfig wire.Kubeconfig
	if !caller.Full {
		return kubeconfig, rpc.ErrForbidden // The call would be passed on with the node's own token.
	}
	if s.Kubeconfig != nil {
		if kubeconfig, err := s.Kubeconfig(ctx, wire.AccessOrder{}); !errors.Is(err, rpc.ErrNotLeader) {
			return kubeconfig, err
		}
	}
	leader, ok := s.forwardTo(query)
	if ok && !s.Keys.IsFull() {
		return kubeconfig, fmt.Errorf("this node has a worker seed; ask the leader, at %s", leader)
	}
	if !ok {
		return kubeconfig, errors.New("the cluster has no leader yet; `nodeinit status` says why")
	}
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	return rpc.Trusted(rpc.Post[wire.Kubeconfig](ctx, s.Client, leader, wire.RouteKubeconfig+forwarded, struct{}{}))
}

// forwarded keeps two nodes that each take the other for the leader from passing a call to and fro.
const forwarded = "?forwarded=1"

func (s *Server) forwardTo(query url.Values) (string, bool) {
	leader := s.Contact.Get().Leader
	return leader.String(), leader.IsValid() && !query.Has("forwarded")
}
