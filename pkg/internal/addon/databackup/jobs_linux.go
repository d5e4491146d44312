package databackup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/restic"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// stallTimeout ends a job that neither gets on nor uses its repository, as on a disk that hangs.
	stallTimeout = 30 * time.Minute
	// maxFailures of a store in a row end a job. restic would try for a quarter of an hour, and then not know the cause.
	maxFailures                 = 6
	nodesAtOnce, requestsAtOnce = 8, 4
)

var errNotPruned = errors.New("it was copied, but older copies could not be deleted")

// reserve gives a repository one job at a time, in place of restic's locks. A file has only one caller.
func (c *coordinator) reserve(ctx context.Context, l located) (release func(), _ error) {
	key, done := [2]string{l.place.name, l.Name}, make(chan struct{})
	for l.place.name != filePlace {
		c.mu.Lock()
		other := c.busy[key]
		if other == nil {
			c.busy[key] = done
		}
		c.mu.Unlock()
		if other == nil {
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.busy, key)
				close(done)
			}, nil
		}
		if !watch.Wait(ctx, time.Hour, other) {
			return nil, ctx.Err()
		}
	}
	return func() {}, nil
}

// run has a node carry out an order on a repository.
func (c *coordinator) run(ctx context.Context, nodeName string, l located, order resticOrder, report func(rpc.Progress)) (none restic.Snapshot, _ error) {
	release, err := c.reserve(ctx, l)
	if err != nil {
		return none, err
	}
	defer release()
	_, nodes, err := c.Leader.NodeStatuses()
	if err != nil {
		return none, err
	}
	node, live := liveNode(nodes, nodeName)
	if !live {
		return none, fmt.Errorf("%s does not answer", cmp.Or(nodeName, "the last node that had it"))
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("%s has not got on for %s", nodeName, stallTimeout)) })
	defer stall.Stop()
	var failures atomic.Int32
	offered := guarded(order.Action, repository.Handler(repository.Sub(l.place.store, l.folder()), func(err error) {
		if err == nil {
			failures.Store(0)
			stall.Reset(stallTimeout)
		} else if failures.Add(1) >= maxFailures || errors.Is(err, repository.ErrFull) {
			cancel(fmt.Errorf("%s: %w", l.place.name, err))
		}
	}))
	var last rpc.Progress
	order.Password = l.Password
	made, err := rpc.Run[restic.Snapshot](ctx, c.ClientFor(node.ID), node.Address.String(), wire.RouteRestic, order, offered, func(progress rpc.Progress) {
		if progress != last {
			last = progress
			stall.Reset(stallTimeout)
		}
		report(progress)
	})
	if rpc.IsUnknownRoute(err) {
		return none, fmt.Errorf("%s has to be upgraded first", nodeName)
	}
	return made, err
}

// guarded bounds the memory that a node can make the leader use, and lets one that restores only read.
func guarded(by action, next http.Handler) http.Handler {
	turns := make(chan struct{}, requestsAtOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if by == load && r.Method != http.MethodGet && r.Method != http.MethodHead {
			http.Error(w, "a restore only reads", http.StatusForbidden)
			return
		}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}

// newRepository returns one that holds nothing yet.
func (c *coordinator) newRepository(of subject, in place) located {
	name := of.repositoryName(c.Keys)
	return located{index{subject: of, Name: name, Password: c.Keys.RepositoryPassword(name)}, in}
}

// backUp adds a snapshot of an item to a repository, and leaves that with so many.
func (c *coordinator) backUp(ctx context.Context, it item, l located, keep int, report func(rpc.Progress)) (located, error) {
	order, began := resticOrder{Action: save, Subject: it.forNode(), Recurs: l.place.name != filePlace && it.Folder != ""}, time.Now().UTC()
	made, err := c.run(ctx, it.source(), l, order, report)
	if err != nil {
		return l, err
	}
	next := l
	next.subject, next.Missed, next.MissedAt = it.subject, 0, time.Time{}
	next.Snapshots = append(slices.Clone(l.Snapshots[max(0, len(l.Snapshots)+1-keep):]), snapshot{ID: made.ID, Taken: began, Bytes: made.Bytes})
	if err := next.save(ctx, c.Keys); err != nil {
		return l, fmt.Errorf("%s: %w", l.place.name, err)
	}
	if len(next.Snapshots) > len(l.Snapshots) {
		return next, nil
	}
	if err := c.prune(ctx, it, next, false); err != nil {
		return next, fmt.Errorf("%w: %w", errNotPruned, err)
	}
	return next, nil
}

// prune deletes all that the index does not list.
func (c *coordinator) prune(ctx context.Context, it item, l located, cramped bool) error {
	order := resticOrder{Action: prune, Recurs: true, Cramped: cramped}
	for _, kept := range l.Snapshots {
		order.Snapshots = append(order.Snapshots, kept.ID)
	}
	_, err := c.run(ctx, it.source(), l, order, func(rpc.Progress) {})
	return err
}

// noting names what a node's progress is about.
func noting(progress *watch.Value[rpc.Progress], note string) func(rpc.Progress) {
	progress.Set(rpc.Progress{Note: note})
	return func(p rpc.Progress) { progress.Set(rpc.Progress{Done: p.Done, Total: p.Total, Note: note}) }
}
