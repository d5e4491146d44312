package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// keepTaints does for nodes what Kubernetes lets none do for itself once it has registered.
// It sets a taint when the configuration changes, so that an edit with kubectl stays.
func (t *term) keepTaints(ctx context.Context, taint Tainter) {
	for {
		_, changed := t.progress.Watch()
		_, changes := t.Watch()
		pause := time.Hour
		if err := t.syncTaints(ctx, taint); err != nil {
			slog.Debug("cannot set a Node's taints yet", "error", err)
			pause = time.Second
		}
		if !watch.Wait(ctx, pause, append(changes, changed)...) {
			return
		}
	}
}

type taintChange struct {
	node          string
	given, wanted []string
}

func (t *term) syncTaints(ctx context.Context, taint Tainter) error {
	due, err := t.dueTaints(ctx)
	errs := []error{err}
	for _, change := range due {
		err := taint(ctx, change.node, without(change.given, change.wanted), without(change.wanted, change.given))
		if err == nil {
			err = t.noteTaints(ctx, change)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (t *term) dueTaints(ctx context.Context) (due []taintChange, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, s, err := t.load()
	if err != nil {
		return nil, err
	}
	for _, n := range t.nodes(registry) {
		wanted, err := t.taintsOf(ctx, s.Effective(n.ID))
		if err != nil {
			return nil, err
		}
		if s.Knows(n.ID, n.Full) && n.Config.Has == s.Target(n.ID) && !slices.Equal(wanted, s.Taints[n.Name]) && !registry.Cluster.Queue.Reserves(n.Name) {
			due = append(due, taintChange{n.Name, s.Taints[n.Name], wanted})
		}
	}
	return due, nil
}

func (t *term) noteTaints(ctx context.Context, change taintChange) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, s, err := t.load()
	if err != nil {
		return err
	}
	next := s
	next.Taints = map[string][]string{}
	maps.Copy(next.Taints, s.Taints)
	if next.Taints[change.node] = change.wanted; len(change.wanted) == 0 {
		delete(next.Taints, change.node)
	}
	return t.commit(ctx, registry, s, next, nil, registry.Cluster.Queue)
}

func (t *term) taintsOf(ctx context.Context, digests keys.Digests) (taints []string, _ error) {
	if digest := digests[keys.Taints]; digest == "" || digest == revision.OnCard {
		return nil, nil
	}
	value, err := t.value(ctx, digests[keys.Taints])
	if err == nil {
		err = json.Unmarshal(value, &taints)
	}
	return taints, err
}

// taintsAtJoining returns what counts as given to a Node whose machine is new. It may have
// those of the card and of an earlier machine, and is not known to have those that it should.
func (t *term) taintsAtJoining(ctx context.Context, s revision.State, h revision.Holder, card revision.Card) (onCard []string, _ error) {
	if value := card.Values[keys.Taints]; value != nil {
		if err := json.Unmarshal(value, &onCard); err != nil {
			return nil, rpc.BadRequest("unreadable taints: %v", err)
		}
	}
	if _, edited := card.Edited[keys.Taints]; card.Veteran && !edited {
		return onCard, nil
	}
	defer t.lend(card.Values)()
	wanted, err := t.taintsOf(ctx, s.Effective(h.ID))
	return without(slices.Concat(without(s.Taints[h.Name], onCard), onCard), wanted), err
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}
