package spare

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const checkPeriod = 5 * time.Second

var sparesMetric = metrics.NewGauge("spare_voters", "The machines that could replace a voter, on the leader.")

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	w := &watcher{health: plane.Board.Reporter()}
	duty := func(ctx context.Context, t *leader.Term) error { return w.run(ctx, t) }
	return addon.Parts{Leader: leader.Hooks{Duty: duty}, Metrics: w.metrics}
}}

// term is what is needed of a leader.Term.
type term interface {
	Registry() datastore.Registry
	NodeStatuses(datastore.Registry) []wire.PeerStatus
}

type watcher struct {
	health *health.Reporter
	// latest has no places unless this node leads.
	latest watch.Value[count]
}

func (w *watcher) run(ctx context.Context, t term) error {
	defer w.health.Clear()
	defer w.latest.Set(count{})
	var current warning
	for pause := settleTime; watch.Wait(ctx, pause); pause = checkPeriod {
		registry := t.Registry()
		w.latest.Set(countMachines(registry, t.NodeStatuses(registry)))
		current = current.after(time.Now(), w.latest.Get())
		w.health.Set(current.Condition)
	}
	return nil
}

func (w *watcher) metrics(out *metrics.Scrape) {
	if c := w.latest.Get(); c.places > 0 {
		out.Set(sparesMetric, float64(c.spares()))
	}
}
