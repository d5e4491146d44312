package leader

import (
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
)

// maxBatch admissions, each a put and perhaps a delete, fit into etcd's limit of 128 operations.
const maxBatch = 50

type queuedPlan struct {
	plan func(datastore.Registry) datastore.Change
	done bool
	err  error
}

// amendInBatch is amend for admissions. Those that wait share a commit, since each
// commit makes the leader read all records again and wakes every node's check-in.
func (t *Term) amendInBatch(plan func(datastore.Registry) datastore.Change) error {
	if registry := t.Registry(); !plan(registry).Alters(registry) {
		return nil
	}
	own := &queuedPlan{plan: plan}
	t.mu.Lock()
	t.queue = append(t.queue, own)
	if now := time.Now(); !t.admittedAt.After(now) {
		t.admittedAt = now.Add(max(t.admittedAt.Add(t.pace()).Sub(now), 0))
	}
	due := t.admittedAt
	t.mu.Unlock()
	time.Sleep(time.Until(due))

	t.reading.Lock()
	defer t.reading.Unlock()
	for !own.done {
		batch := t.nextBatch()
		err := t.commit(func(registry datastore.Registry) datastore.Change { return inTurn(registry, batch) })
		for _, queued := range batch {
			queued.done, queued.err = true, err
		}
	}
	return own.err
}

func (t *Term) nextBatch() []*queuedPlan {
	t.mu.Lock()
	defer t.mu.Unlock()
	batch := slices.Clone(t.queue[:min(len(t.queue), maxBatch)])
	t.queue = slices.Delete(t.queue, 0, len(batch))
	return batch
}

// inTurn returns one change with the effect of all plans, each made on the result of the last.
func inTurn(registry datastore.Registry, batch []*queuedPlan) datastore.Change {
	all := datastore.Change{Cluster: registry.Cluster}
	for _, queued := range batch {
		change := queued.plan(registry)
		all, registry = all.Then(change), registry.After(change)
	}
	return all
}
