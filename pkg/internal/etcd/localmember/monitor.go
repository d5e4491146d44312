package localmember

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// eagerPeriod holds while there is no leader, or etcd does not tell of changes itself.
	eagerPeriod = 200 * time.Millisecond
	calmPeriod  = 2 * time.Second
)

// Monitor follows the status of the node's own etcd.
type Monitor struct {
	Store *datastore.Client
	Self  watch.View[wire.Report]
	// FollowNews is datastore's.
	FollowNews func(ctx context.Context, tell func()) error
	// Etcd is the result.
	Etcd *watch.Value[datastore.Status]
}

// listen counts etcd's news. The count is zero while etcd tells none.
func (m *Monitor) listen(ctx context.Context, news *watch.Value[uint64]) {
	for live := true; live; live = watch.Wait(ctx, eagerPeriod) {
		_ = m.FollowNews(ctx, func() { news.Update(func(n *uint64) { *n++ }) }) // Asking etcd says what is wrong.
		news.Set(0)
	}
}

// Run polls for as long as the node is a member.
func (m *Monitor) Run(ctx context.Context) error {
	isMember := func(r wire.Report) bool { return r.LocalMember.PeerName != "" }
	return watch.While(ctx, m.Self, isMember, func(ctx context.Context) error {
		defer m.Etcd.Set(datastore.Status{})
		var news watch.Value[uint64]
		go m.listen(ctx, &news)
		for answeredAt := time.Now(); ; {
			heard, changed := news.Watch()
			status, err := m.Store.Status(ctx)
			if err == nil {
				answeredAt = time.Now()
			}
			// A stalled disk delays the answer. That must not end a term, whose timers would start again.
			if !datastore.IsTimeout(err) || time.Since(answeredAt) > wire.SilentAfter {
				m.Etcd.Set(status)
			}
			pause := eagerPeriod
			if heard > 0 && status.Leader != 0 {
				pause = calmPeriod
			}
			if !watch.Wait(ctx, pause, changed) {
				return nil
			}
		}
	})
}
