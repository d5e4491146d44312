package alerts

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// settleFor lets the nodes check in with a new leader, and the last one note a message that it was sending.
	settleFor  = sendTimeout + 5*time.Second
	lookPeriod = 5 * time.Second
	beatPeriod = time.Minute

	noteName   = "alerts"
	bookFormat = 1
)

type term interface {
	Record(what, why string)
	Age() time.Duration
}

type notes interface {
	Note(ctx context.Context, name string) (value []byte, revision int64, _ error)
	PutNote(ctx context.Context, name string, value []byte, revision int64) (int64, error)
}

// teller is the leader's part.
type teller struct {
	config watch.View[config.Config]
	out    outlet
	status func() (api.Status, error)
	notes  notes
	self   watch.View[wire.Report]
	health *health.Reporter

	// mu guards current, which is nil unless the node leads and has read the book.
	mu      sync.Mutex
	current *session
}

// session is one term's work on the book.
type session struct {
	*teller
	term term
	book book
	// stored is what etcd has at revision.
	stored   []byte
	revision int64

	posting, beating pacer
	beatAt           time.Time
}

func (t *teller) run(ctx context.Context, term term) error {
	defer t.health.Clear()
	defer t.setCurrent(nil)
	s := &session{teller: t, term: term}
	for live := watch.Wait(ctx, settleFor); ; live = watch.Wait(ctx, lookPeriod) {
		if !live {
			return nil
		}
		err := s.load(ctx)
		if err == nil {
			break
		}
		t.health.Set(failing("the leader cannot read which alerts were sent: " + err.Error()))
	}
	// A backup's book is of another time, and its messages have been sent.
	if rebirth := t.self.Get().LocalMember.Rebirth; rebirth.FromBackup && rebirth.Epoch > s.book.Restored {
		s.book = book{Restored: rebirth.Epoch}
	}
	t.setCurrent(s)
	for looked := time.Now(); ; {
		elapsed := time.Since(looked)
		looked = time.Now()
		if s.round(ctx, elapsed); !watch.Wait(ctx, lookPeriod) {
			return nil
		}
	}
}

func (t *teller) setCurrent(s *session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = s
}

// round sends at most one message, which keeps within every receiver's rate.
func (s *session) round(ctx context.Context, elapsed time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status, err := s.status()
	if err != nil {
		return
	}
	notify := s.config.Get().Notify
	var events []api.Event
	s.book, events = s.book.next(view{now: time.Now(), elapsed: elapsed, status: status, patience: notify.Patience(), posts: notify.URL != ""})
	s.commit(ctx, events)
	s.deliver(ctx)

	if notify.Heartbeat == "" {
		s.beating = pacer{}
	} else if s.book.isWell() && !s.posting.hasFailedFor(notify.Patience()) && time.Since(s.beatAt) > beatPeriod-lookPeriod/2 && ctx.Err() == nil {
		s.beatAt = time.Now()
		s.beating.note(s.out.beat(ctx))
	}
	switch {
	case s.posting.hasFailedFor(notify.Patience()):
		s.health.Set(failing("alerts are kept back, since they cannot be posted to " + s.posting.failure.Error()))
	case s.beating.hasFailedFor(notify.Patience()):
		s.health.Set(failing("the heartbeat cannot be called at " + s.beating.failure.Error()))
	default:
		s.health.Clear()
	}
}

func failing(cause string) health.Condition {
	return health.Condition{Code: health.NotifyFailing, Cause: health.Printable(cause), Remedy: "It is tried again. Check the uplink, and `notify` in the seed. `nodeinit notify test` tries at once."}
}

func (s *session) deliver(ctx context.Context) {
	if len(s.book.Outbox) == 0 {
		s.posting = pacer{}
	}
	// The read proves a quorum. A leader that is cut off would send what its successor sends too.
	if len(s.book.Outbox) == 0 || !s.posting.isDue() || s.load(ctx) != nil || len(s.book.Outbox) == 0 {
		return
	}
	m := s.book.Outbox[0]
	m.Dropped = s.book.Dropped
	// Once begun, it is finished and noted even if the lead passes on meanwhile: any member of etcd can write.
	ctx = context.WithoutCancel(ctx)
	if s.posting.note(s.out.send(ctx, m)); s.posting.failure == nil {
		s.book = s.book.delivered()
		s.commit(ctx, nil)
	}
}

// load takes etcd's book, if somebody else has written that.
func (s *session) load(ctx context.Context) error {
	stored, revision, err := s.notes.Note(ctx, noteName)
	if err != nil || revision == s.revision {
		return err
	}
	read, err := state.Decode[book](bookFormat, stored)
	if err == nil {
		s.book, s.stored, s.revision = read, stored, revision
	}
	return err
}

// commit goes on from memory if etcd takes no writes, since that is worth an alert too.
func (s *session) commit(ctx context.Context, events []api.Event) {
	for _, event := range events {
		s.term.Record(event.What, event.Why)
	}
	encoded, err := state.Encode(bookFormat, s.book.stored())
	if err != nil || bytes.Equal(encoded, s.stored) {
		return
	}
	switch revision, err := s.notes.PutNote(ctx, noteName, encoded, s.revision); {
	case err == nil:
		s.stored, s.revision = encoded, revision
	case errors.Is(err, datastore.ErrChanged):
		_ = s.load(ctx) // The next round meets the same conflict.
	default:
		slog.Debug("cannot store the alerts", "error", err)
	}
}

// takeOver reports whether this node leads, and has an outage that has ended in its book.
func (t *teller) takeOver(ctx context.Context, o outage) bool {
	// A round may be waiting for the receiver, and the caller asks again.
	if !t.mu.TryLock() {
		return false
	}
	defer t.mu.Unlock()
	s := t.current
	if s == nil {
		return false
	}
	var events []api.Event
	s.book, events = s.book.takeOver(o, s.term.Age(), time.Now())
	s.commit(ctx, events)
	return slices.Contains(s.book.Outages, o.ID)
}
