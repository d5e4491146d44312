package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// CheckIn registers a node and returns its assignment: at once if that is news
// to it, and else when it changes or wire.CheckInHold has passed.
func (l *Leader) CheckIn(ctx context.Context, caller rpc.Caller, message wire.CheckIn) (none wire.Versioned[wire.Assignment], _ error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return none, err
	}
	if message.Report.ID != caller.ID {
		return none, rpc.BadRequest("the report is not from the node that it describes")
	}
	a := admission.Arrival{Report: message.Report, Full: caller.Full, Token: caller.Token}
	if err := t.register(ctx, a); err != nil {
		return none, err
	}
	t.note(a)
	if a.Full && a.ClockSynced && a.ID != t.self {
		l.FollowClock(caller.ClockOffset)
	}

	current := func(r snapshot) wire.Versioned[wire.Assignment] { return wire.Version(r.assignmentOf(a.ID)) }
	if current(t.snapshot.Get()).Digest != message.Have {
		// The node may know better, from a later leader; and it leaves etcd on this answer.
		if err := t.refresh(); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wire.CheckInHold)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	latest, _ := t.snapshot.Await(ctx, func(r snapshot) bool { return current(r).Digest != message.Have })
	if _, registered := latest.registry.Node(a.ID); !registered || t.ctx.Err() != nil {
		return none, cmp.Or[error](a.Check(latest.registry), rpc.ErrNotLeader)
	}
	return current(latest), nil
}

func (t *Term) register(ctx context.Context, a admission.Arrival) error {
	registry := t.Registry()
	if err := a.Check(registry); err != nil {
		return err
	}
	var gone *datastore.NodeRecord
	if rival, contested := admission.RivalOf(registry, a); contested {
		live, err := t.isLive(ctx, rival)
		switch {
		case err != nil:
			return err
		case live && rival.ID == a.ID && !t.givesWayTo(a):
			return rpc.ErrDuplicate
		case !live:
			gone = &rival
		}
	}
	err := t.amendInBatch(func(registry datastore.Registry) datastore.Change {
		if a.Check(registry) != nil {
			return datastore.Change{Cluster: registry.Cluster} // It was removed meanwhile.
		}
		return admission.Admit(registry, a, stillThere(registry, gone))
	})
	if _, known := registry.Node(a.ID); !known && err == nil {
		t.Record(t.snapshot.Get().assignmentOf(a.ID).Name+" joined", "the machine "+a.ID.Short()+" has proved the "+map[bool]string{true: "full", false: "worker"}[a.Full]+" token")
	}
	if _, known := registry.Node(a.ID); known && err != nil && gone == nil && !errors.Is(err, context.Canceled) {
		// etcd may be out of space. A member must still hear its assignment.
		slog.Debug("cannot update a node's record", "id", a.ID, "error", err)
		return nil
	}
	return err
}

// stillThere keeps two newcomers from both inheriting one name.
func stillThere(registry datastore.Registry, gone *datastore.NodeRecord) *datastore.NodeRecord {
	if gone != nil {
		if _, there := registry.Node(gone.ID); there {
			return gone
		}
	}
	return nil
}

// isLive waits to see whether a node still checks in. It fails if one hold is too short to tell.
func (t *Term) isLive(ctx context.Context, node datastore.NodeRecord) (bool, error) {
	asked := time.Now()
	for time.Since(asked) < wire.CheckInHold+time.Second {
		heard := t.HeardAt(node.ID)
		if heard.After(asked) {
			return true, nil
		}
		if time.Since(heard) > wire.SilentAfter {
			return false, nil
		}
		if !watch.Wait(ctx, 100*time.Millisecond) {
			break
		}
	}
	return false, fmt.Errorf("waiting to see whether %s, whose place this machine would take, is still running", node.Name)
}

// givesWayTo reports whether the machine that runs under an arrival's ID holds its volumes back as
// perhaps stale, while the arrival is in its own board. The original then wins over the copy that came first.
func (t *Term) givesWayTo(a admission.Arrival) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.present[a.ID].report.Has(health.VolumesStale) && !a.Moved && !a.Has(health.VolumesStale)
}
