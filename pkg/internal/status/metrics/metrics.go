// Package metrics serves the daemon's state to Prometheus.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

var (
	info              = NewGauge("info", "The node's name, release and architecture.", "node", "version", "arch")
	ready             = NewGauge("ready", "Whether Kubernetes has the node as Ready.")
	voter             = NewGauge("voter", "Whether the node votes in etcd.")
	leader            = NewGauge("leader", "Whether the node leads the cluster.")
	leaderReachable   = NewGauge("leader_reachable", "Whether the node's check-ins succeed.")
	vipHeld           = NewGauge("vip_held", "Whether the node answers for the VIP.")
	apiServerReady    = NewGauge("api_server_ready", "Whether the node's own API server is ready.")
	clockSynchronized = NewGauge("clock_synchronized", "Whether NTP has set the clock.")
	clusterVoters     = NewGauge("cluster_voters", "The voters that the node knows of.")
	condition         = NewGauge("condition", "The conditions that the node has, by code.", "code")
	dataAvailable     = NewGauge("data_available_bytes", "Room on the data partition, without etcd's reserve.")
	dataSize          = NewGauge("data_size_bytes", "The size of the data partition.")
)

// Server reads the state at each scrape, and costs nothing between them.
type Server struct {
	Version    string
	Board      *health.Board
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Sources are the other parts' metrics. They are known once the daemon is wired.
	Sources *atomic.Pointer[[]Source]
	// DiskSpace measures the data partition.
	DiskSpace func() (available, total uint64, err error)
}

// Run serves until ctx ends. A node goes on without its metrics if a pod has taken the port.
func (s *Server) Run(ctx context.Context) error {
	for {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf(":%d", cluster.MetricsPort))
		if err == nil {
			err = limit.Metrics.Serve(ctx, listener, nil, s.routes())
		}
		if err != nil {
			slog.Warn("cannot serve metrics", "error", err)
		}
		if !watch.Wait(ctx, time.Minute) {
			return nil
		}
	}
}

func (s *Server) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(Source(s.collect), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mux
}

func (s *Server) collect(out *Scrape) {
	self, assignment := s.Self.Get(), s.Assignment.Get()
	member, isMember := assignment.MemberOn(self.ID)
	out.Set(info, 1, self.Name, s.Version, runtime.GOARCH)
	out.Flag(ready, self.Ready)
	out.Flag(voter, isMember && !member.Learner)
	out.Flag(leader, self.Leads)
	out.Flag(leaderReachable, s.Contact.Get().Leader.IsValid())
	out.Flag(vipHeld, self.HoldsVIP)
	out.Flag(apiServerReady, self.APIReady)
	out.Flag(clockSynchronized, self.ClockSynced)
	out.Set(clusterVoters, float64(len(assignment.Voters())))
	conditions, _ := s.Board.Watch()
	counts := map[health.Code]float64{}
	for _, c := range conditions {
		counts[c.Code]++
	}
	for code, count := range counts {
		out.Set(condition, count, string(code))
	}
	if available, total, err := s.DiskSpace(); err == nil {
		out.Set(dataAvailable, float64(available))
		out.Set(dataSize, float64(total))
	}
	if sources := s.Sources.Load(); sources != nil {
		for _, source := range *sources {
			source(out)
		}
	}
}
