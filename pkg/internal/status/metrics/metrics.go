// Package metrics serves the daemon's state to Prometheus.
package metrics

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/limit"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Server reads the state at each scrape, and costs nothing between them.
type Server struct {
	Version    string
	Board      *health.Board
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Describers add what only the leader knows. They are known once the daemon is wired.
	Describers *atomic.Pointer[[]func(*api.Status)]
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
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mux
}

type collector struct{ *Server }

// Describe sends nothing, since the set of conditions changes.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("nodeinit_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	flag := func(name, help string, set bool) {
		gauge(name, help, map[bool]float64{true: 1}[set], nil)
	}
	self, assignment := c.Self.Get(), c.Assignment.Get()
	member, isMember := assignment.MemberOn(self.ID)
	gauge("info", "The node's name, release and architecture.", 1, prometheus.Labels{"node": self.Name, "version": c.Version, "arch": runtime.GOARCH})
	flag("ready", "Whether Kubernetes has the node as Ready.", self.Ready)
	flag("voter", "Whether the node votes in etcd.", isMember && !member.Learner)
	flag("leader", "Whether the node leads the cluster.", self.Leads)
	flag("leader_reachable", "Whether the node's check-ins succeed.", c.Contact.Get().Leader.IsValid())
	flag("vip_held", "Whether the node answers for the VIP.", self.HoldsVIP)
	flag("api_server_ready", "Whether the node's own API server is ready.", self.APIReady)
	flag("clock_synchronized", "Whether NTP has set the clock.", self.ClockSynced)
	gauge("cluster_voters", "The voters that the node knows of.", float64(len(assignment.Voters())), nil)
	conditions, _ := c.Board.Watch()
	counts := map[health.Code]float64{}
	for _, condition := range conditions {
		counts[condition.Code]++
	}
	for code, count := range counts {
		gauge("condition", "The conditions that the node has, by code.", count, prometheus.Labels{"code": string(code)})
	}
	for _, m := range c.mirrors() {
		for _, state := range []api.MirrorState{api.MirrorInSync, api.MirrorCatchingUp, api.MirrorOneCopy, api.MirrorUnavailable, api.MirrorStarting} {
			gauge("mirror_state", "The state of each mirrored volume, on the leader.", map[bool]float64{true: 1}[m.State == state], prometheus.Labels{"claim": m.Claim, "state": string(state)})
		}
		if m.State == api.MirrorCatchingUp {
			gauge("mirror_caught_up_ratio", "How far a mirrored volume's catch-up is.", float64(m.Percent)/100, prometheus.Labels{"claim": m.Claim})
		}
	}
	if available, total, err := c.DiskSpace(); err == nil {
		gauge("data_available_bytes", "Room on the data partition, without etcd's reserve.", float64(available), nil)
		gauge("data_size_bytes", "The size of the data partition.", float64(total), nil)
	}
}

// mirrors has one for each claim. A volume that was retained may bear the name of a later one's.
func (s *Server) mirrors() []api.Mirror {
	var status api.Status
	if describers := s.Describers.Load(); describers != nil {
		for _, describe := range *describers {
			describe(&status)
		}
	}
	return slices.CompactFunc(status.Mirrors, func(a, b api.Mirror) bool { return a.Claim == b.Claim })
}
