// Package timeline keeps in etcd what the leaders have done, and why. An idle cluster writes nothing for it.
package timeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	noteName = "timeline"
	format   = 1
	// maxEvents and maxText keep the note small, since it is written whole.
	maxEvents = 300
	maxText   = 300
	// gatherFor makes one write of a burst.
	gatherFor = 2 * time.Second
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	k := keeper{plane.Store}
	list := func(ctx context.Context, _ rpc.Caller, _ url.Values) ([]api.Event, error) {
		kept, _, err := k.load(ctx)
		return kept.Events, err
	}
	return addon.Parts{
		Routes: map[string]http.Handler{"GET " + wire.RouteTimeline: rpc.FullOnly(plane.Keys, rpc.Query(plane.Keys, list))},
		Leader: leader.Hooks{Duty: func(ctx context.Context, t *leader.Term) error {
			var greeting sync.WaitGroup
			defer greeting.Wait()
			greeting.Go(func() { k.noteLead(ctx, t, plane.Self.Get().ID) })
			k.keep(ctx, t.Events())
			return nil
		}},
	}
}}

type record struct {
	Events []api.Event `json:"events"`
	// Leader is the last one that has noted its lead.
	Leader cluster.NodeID `json:"leader,omitempty"`
}

// add keeps the latest, in the order of their times.
func (r *record) add(events ...api.Event) {
	for _, event := range events {
		event.What, event.Why = short(event.What), short(event.Why)
		// A write that has timed out may have gone through.
		if !slices.ContainsFunc(r.Events, func(e api.Event) bool { return e.Time.Equal(event.Time) && e.What == event.What }) {
			r.Events = append(r.Events, event)
		}
	}
	slices.SortStableFunc(r.Events, func(a, b api.Event) int { return a.Time.Compare(b.Time) })
	r.Events = r.Events[max(0, len(r.Events)-maxEvents):]
}

func short(text string) string { return fmt.Sprintf("%.*s", maxText, health.Printable(text)) }

type notes interface {
	Note(ctx context.Context, name string) (value []byte, revision int64, _ error)
	PutNote(ctx context.Context, name string, value []byte, revision int64) (int64, error)
}

type keeper struct{ notes notes }

func (k keeper) load(ctx context.Context) (kept record, revision int64, _ error) {
	stored, revision, err := k.notes.Note(ctx, noteName)
	if err == nil && revision != 0 {
		kept, err = state.Decode[record](format, stored)
	}
	return kept, revision, err
}

func (k keeper) edit(ctx context.Context, change func(*record)) error {
	for {
		kept, revision, err := k.load(ctx)
		if err != nil {
			return err
		}
		change(&kept)
		encoded, err := state.Encode(format, kept)
		if err == nil {
			_, err = k.notes.PutNote(ctx, noteName, encoded, revision)
		}
		if !errors.Is(err, datastore.ErrChanged) {
			return err
		}
	}
}

func (k keeper) keep(ctx context.Context, events <-chan api.Event) {
	var unsaved record
	for ctx.Err() == nil {
		if len(unsaved.Events) == 0 {
			select {
			case event := <-events:
				unsaved.add(event)
			case <-ctx.Done():
			}
		}
		watch.Wait(ctx, gatherFor)
		for len(events) > 0 {
			unsaved.add(<-events)
		}
		if len(unsaved.Events) == 0 {
			continue
		}
		// A term's last event is often why it has ended. The wait for that is short, since the next term may be this node's.
		saving, cancel := context.WithTimeout(context.WithoutCancel(ctx), gatherFor/2)
		if k.edit(saving, func(r *record) { r.add(unsaved.Events...) }) == nil {
			unsaved = record{}
		}
		cancel()
	}
}

// noteLead first sees whether the last leader still checks in.
func (k keeper) noteLead(ctx context.Context, t *leader.Term, self cluster.NodeID) {
	began, sentDown := time.Now(), t.Registry().Cluster.SentDown
	if !watch.Wait(ctx, 2*wire.CheckInHold) {
		return
	}
	err := k.edit(ctx, func(r *record) {
		own, _ := t.Registry().Node(self)
		former, known := t.Registry().Node(r.Leader)
		event := api.Event{Time: began, What: own.Name + " took the lead"}
		switch {
		case !known:
		case former.ID == self:
			event.Why = "it has led before, and etcd has elected it again"
		case sentDown(former.ID):
			event.Why = former.Name + " goes down as planned"
		case t.HeardAt(former.ID).After(began):
			event.Why = former.Name + " has passed it on, or was too slow to keep it"
		default:
			event.Why = former.Name + " does not answer"
		}
		r.Leader = self
		r.add(event)
	})
	if err != nil {
		slog.Debug("cannot note the lead in the timeline", "error", err)
	}
}
