package alerts

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// world is etcd, the receiver and the cluster's status.
type world struct {
	t      *testing.T
	config watch.Value[config.Config]
	status watch.Value[api.Status]
	self   watch.Value[wire.Report]
	board  health.Board

	mu               sync.Mutex
	note             []byte
	revision         int64
	full             bool
	refusal          error
	slow             time.Duration
	received, events []string
	messages         []message
	tries, beats     int
}

func newWorld(t *testing.T, names ...string) *world {
	w := &world{t: t}
	w.config.Set(config.Config{Notify: config.Notify{URL: "https://a.example", Heartbeat: "https://b.example"}})
	status := api.Status{Leader: names[0]}
	for _, name := range names {
		status.Nodes = append(status.Nodes, api.Node{Name: name, ID: name})
	}
	w.status.Set(status)
	return w
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) edit(name string, change func(*api.Node)) {
	w.status.Update(func(s *api.Status) {
		s.Nodes = slices.Clone(s.Nodes)
		change(&s.Nodes[slices.IndexFunc(s.Nodes, func(n api.Node) bool { return n.Name == name })])
	})
}

func (w *world) set(name string, codes ...health.Code) {
	w.edit(name, func(n *api.Node) {
		n.Conditions = nil
		for _, code := range codes {
			n.Conditions = append(n.Conditions, api.Condition{Code: string(code), Cause: "it is about b", Remedy: "Mend it."})
		}
	})
}

// lead begins a term.
func (w *world) lead() (_ *teller, end func()) {
	lead := &teller{config: &w.config, out: w, notes: w, self: &w.self, health: w.board.Reporter(), status: func() (api.Status, error) { return w.status.Get(), nil }}
	ctx, end := context.WithCancel(w.t.Context())
	watchtest.Run(w.t, func(context.Context) error { return lead.run(ctx, fakeTerm{w, time.Now()}) })
	return lead, end
}

type fakeTerm struct {
	*world
	began time.Time
}

func (t fakeTerm) Age() time.Duration { return time.Since(t.began) }

func (w *world) Record(what, _ string) { w.with(func() { w.events = append(w.events, what) }) }

func (w *world) Note(ctx context.Context, _ string) (note []byte, revision int64, _ error) {
	w.with(func() { note, revision = w.note, w.revision })
	return note, revision, ctx.Err()
}

func (w *world) PutNote(ctx context.Context, _ string, value []byte, revision int64) (int64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.full || ctx.Err() != nil:
		return 0, errors.New("etcd takes no write")
	case revision != w.revision:
		return 0, datastore.ErrChanged
	}
	w.note, w.revision = value, revision+1
	return w.revision, nil
}

func (w *world) send(ctx context.Context, m message) (err error) {
	var slow time.Duration
	w.with(func() {
		if w.tries, err, slow = w.tries+1, w.refusal, w.slow; err == nil {
			w.received, w.messages = append(w.received, string(m.Status)+" "+m.subject()), append(w.messages, m)
		}
	})
	watch.Wait(ctx, slow)
	return cmp.Or(err, ctx.Err())
}

func (w *world) beat(context.Context) error {
	w.with(func() { w.beats++ })
	return nil
}

// expect lets time pass, and takes what has arrived since the last call.
func (w *world) expect(pass time.Duration, want ...string) {
	w.t.Helper()
	watchtest.Pass(pass)
	var got []string
	if w.with(func() { got, w.received = w.received, nil }); !slices.Equal(got, want) {
		w.t.Fatalf("the receiver got %q, want %q", got, want)
	}
}

func (w *world) expectBeats(pass time.Duration, want int) {
	w.t.Helper()
	w.with(func() { w.beats = 0 })
	if watchtest.Pass(pass); w.beats != want {
		w.t.Fatalf("there were %d heartbeats, want %d", w.beats, want)
	}
}
