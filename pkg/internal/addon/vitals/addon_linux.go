package vitals

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// firstPause is just long enough to tell the share of the CPU.
const firstPause = time.Second

// Addon declares it. It is listed after storage and hardware, whose figures it takes.
var Addon = addon.Addon{OnNode: func(n *addon.Node) addon.Parts {
	s := &sampler{began: time.Now(), measure: func() (reading, error) {
		load, loadErr := host.MeasureLoad()
		disk, err := n.Volumes.DataPartition()
		return reading{Load: load, diskUsed: disk.Used, disk: disk.Size, celsius: n.Celsius.Get()}, errors.Join(loadErr, err)
	}}
	return addon.Parts{
		Runners: []addon.Runner{s},
		Routes:  map[string]http.Handler{"GET " + wire.RouteVitals: rpc.FullOnly(n.Keys, rpc.Query(n.Keys, s.vitals))},
	}
}}

// reading is the machine at one moment.
type reading struct {
	host.Load
	at             time.Duration
	diskUsed, disk int64
	celsius        float64
}

func (r reading) since(before reading) point {
	share := func(part, whole int64) float64 { return min(max(float64(part)/float64(max(whole, 1)), 0), 1) }
	return point{
		at: r.at, readings: 1, celsius: r.celsius,
		cpu:    share(int64(r.Busy-before.Busy), int64(r.at-before.at)*int64(r.Cores)),
		memory: share(r.MemoryUsed, r.Memory),
		disk:   share(r.diskUsed, r.disk),
	}
}

type sampler struct {
	// began has the monotonic clock, which goes on evenly when a Pi learns that it is not 1970.
	began   time.Time
	measure func() (reading, error)

	mu      sync.Mutex
	latest  reading
	history history
}

// Run samples until ctx ends.
func (s *sampler) Run(ctx context.Context) error {
	s.sample()
	for pause := firstPause; watch.Wait(ctx, pause); pause = samplePeriod {
		s.sample()
	}
	return nil
}

func (s *sampler) sample() {
	r, err := s.measure()
	if err != nil {
		slog.Debug("cannot measure the machine's load", "error", err)
		return
	}
	r.at = time.Since(s.began)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest.Cores > 0 {
		s.history.add(r.since(s.latest))
	}
	s.latest = r
}

func (s *sampler) vitals(context.Context, rpc.Caller, url.Values) (api.Vitals, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, r := time.Since(s.began), s.latest
	return api.Vitals{Cores: r.Cores, MemoryBytes: r.Memory, DiskBytes: r.disk, Uptime: r.Uptime + now - r.at, Samples: s.history.samples(now)}, nil
}
