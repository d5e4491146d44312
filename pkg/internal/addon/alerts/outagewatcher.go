package alerts

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	askTimeout = 4 * time.Second
	// askAtOnce keeps a large cluster without a leader from having everybody call everybody.
	askAtOnce = 8
)

type outageFile interface {
	Load() (outage, bool, error)
	Save(outage) error
}

// outageWatcher has one node say that the cluster has no leader. The next leader says when that is over.
type outageWatcher struct {
	config     watch.View[config.Config]
	self       watch.View[wire.Report]
	assignment watch.View[wire.Assignment]
	contact    watch.View[wire.Contact]
	hints      watch.View[[]discovery.Hint]
	out        outlet
	ask        func(context.Context, netip.Addr, outage) (standing, error)
	takeOver   func(context.Context, outage) bool
	// file has an outage that was told, so that a reboot does not repeat it.
	file outageFile

	current watch.Value[outage]
	posting pacer
}

// Run sleeps for as long as the node has a leader, and nothing to hand to it.
func (w *outageWatcher) Run(ctx context.Context) error {
	kept, _, err := w.file.Load()
	if err != nil {
		slog.Warn("cannot read the last outage", "error", err)
	}
	w.current.Set(kept)
	for looked := time.Now(); ; {
		contact, changed := w.contact.Watch()
		elapsed := time.Since(looked)
		looked = time.Now()
		if contact.Leader.IsValid() {
			w.handOver(ctx, contact.Leader, elapsed)
		} else if w.isAble() {
			w.goOnWithout(ctx, elapsed)
		}
		if now := w.current.Get(); now.Told != kept.Told || now.Told && now.ID != kept.ID {
			if kept = now; !now.Told {
				kept = outage{}
			}
			kept.Ago = 0
			if err := w.file.Save(kept); err != nil {
				slog.Warn("cannot store an outage", "error", err)
			}
		}
		pause := lookPeriod
		if contact.Leader.IsValid() && w.current.Get().ID == "" {
			pause = time.Hour
		}
		if !watch.Wait(ctx, pause, changed) {
			return nil
		}
	}
}

// isAble is false of a node whose lack of a leader says nothing about the cluster.
func (w *outageWatcher) isAble() bool {
	self := w.self.Get()
	return self.ClusterID != "" && !self.IsEdge() && !w.contact.Get().Removed && !self.Has(health.Removed) && !self.Has(health.JoinFailed) && w.config.Get().Notify.URL != ""
}

func (w *outageWatcher) handOver(ctx context.Context, leader netip.Addr, elapsed time.Duration) {
	w.current.Update(func(o *outage) {
		if o.Ago += max(elapsed, 1); o.Message.ID == "" {
			*o = outage{}
		}
	})
	if o := w.current.Get(); o.ID != "" {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		if answer, err := w.ask(ctx, leader, o); err == nil && answer.TakenOver || rpc.IsUnknownRoute(err) {
			w.current.Set(outage{})
		}
	}
}

func (w *outageWatcher) goOnWithout(ctx context.Context, elapsed time.Duration) {
	w.current.Update(func(o *outage) {
		if o.ID == "" {
			*o = outage{ID: rand.Text(), Since: time.Now()}
		} else {
			// A leader that was gone again before it took the outage over has not ended it.
			o.Lasted, o.Ago = o.Lasted+elapsed, 0
		}
	})
	patience := w.config.Get().Notify.Patience()
	if w.assignment.Get().PlannedOutage {
		patience += excusedFor
	}
	if o := w.current.Get(); o.Told || o.Lasted < patience {
		return
	}
	first := w.confer(ctx)
	w.current.Update(func(o *outage) {
		if !o.Told {
			o.Message = outageMessage(*o, w.self.Get())
		}
	})
	told := w.current.Get()
	if !first || told.Told || !w.posting.isDue() || w.contact.Get().Leader.IsValid() {
		return
	}
	if w.posting.note(w.out.send(ctx, told.Message)); w.posting.failure != nil {
		slog.Warn("cannot say that the cluster has no leader", "error", w.posting.failure)
		return
	}
	told.Told = true
	w.current.Set(told)
	w.confer(ctx)
}

// confer shares the outage with the first few others that answer, and reports whether it is for this node to tell.
func (w *outageWatcher) confer(ctx context.Context) bool {
	own, others := candidates(w.self.Get().ID, w.assignment.Get(), w.hints.Get())
	for batch := range slices.Chunk(others, askAtOnce) {
		answers := make([]standing, len(batch))
		var asking sync.WaitGroup
		for i, other := range batch {
			asking.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, askTimeout)
				defer cancel()
				answers[i], _ = w.ask(ctx, other.address, w.current.Get()) // Silence is an answer too.
			})
		}
		asking.Wait()
		answered, first := false, true
		for i, answer := range answers {
			if answer.Node != batch[i].id || !answer.Able {
				continue
			}
			// Another that has a leader shows that the trouble is this node's, and that leader tells of it.
			answered, first = true, first && !answer.InTouch && !batch[i].precedes(own)
			w.current.Update(func(o *outage) { *o = o.merge(answer.Outage) })
		}
		if answered {
			return first
		}
	}
	return true
}

func (w *outageWatcher) answer(ctx context.Context, _ rpc.Caller, theirs outage) (standing, error) {
	w.current.Update(func(o *outage) { *o = o.merge(theirs) })
	return standing{
		Node: w.self.Get().ID, Able: w.isAble(), InTouch: w.contact.Get().Leader.IsValid(), Outage: w.current.Get(),
		TakenOver: theirs.Ago > 0 && w.takeOver(ctx, theirs),
	}, nil
}
