package databackup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/backup"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/restic"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// stallTimeout ends a job that neither gets on nor uses its repository, as on a disk that hangs.
	stallTimeout = 30 * time.Minute
	// maxFailures of a store in a row end a job. restic would try for a quarter of an hour, and then not know the cause.
	maxFailures = 6
	nodesAtOnce = 8
)

// coordinator is the leader's part in every backup and restore.
type coordinator struct {
	*addon.ControlPlane

	mu      sync.Mutex
	session kube.Session
	// busy has a channel for each repository that a job uses, by its place and name. It is closed when that ends.
	busy map[[2]string]chan struct{}
}

func (c *coordinator) kubernetes() (*kube.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.API(&c.session)
}

// look returns what the cluster has.
func (c *coordinator) look(ctx context.Context) ([]item, []wire.PeerStatus, error) {
	_, nodes, err := c.Leader.NodeStatuses()
	if err != nil {
		return nil, nil, err
	}
	client, err := c.kubernetes()
	if err != nil {
		return nil, nil, err
	}
	volumes, err := client.Volumes(ctx)
	if err != nil {
		return nil, nil, err
	}
	claims, err := client.Claims(ctx)
	images := c.SharedImages.Get()
	if err == nil && images == nil {
		err = errors.New("the leader has not read the imported images yet")
	}
	return slices.DeleteFunc(itemsOf(volumes, claims, images), func(i item) bool { return i.isIdle(nodes) }), nodes, err
}

// clusterDir keeps a cluster that is founded again from rotating out the copies of the one that it replaces.
func (c *coordinator) clusterDir() string {
	return c.Config.Get().Cluster + "-" + c.Self.Get().ClusterID + "/"
}

// bucket returns nil if the seed names none.
func (c *coordinator) bucket() (*backup.Bucket, error) {
	config := c.Config.Get()
	if config.Backup.S3 == nil {
		return nil, nil
	}
	return backup.OpenBucket(*config.Backup.S3, outbound.ProxyOf(config))
}

func ask[Out any](ctx context.Context, c *coordinator, node wire.PeerStatus, route string) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answer, err := rpc.Get[Out](ctx, c.ClientFor(node.ID), node.Address.String(), route)
	return answer.Body, err
}

// volumesOn measures only one folder's data.
func (c *coordinator) volumesOn(ctx context.Context, node wire.PeerStatus, measured string) ([]api.Volume, error) {
	return ask[[]api.Volume](ctx, c, node, wire.RouteVolumes+"?folder="+url.QueryEscape(measured))
}

// survey reads the bucket, and every node that can keep copies.
func (c *coordinator) survey(ctx context.Context, nodes []wire.PeerStatus) survey {
	found := survey{unread: map[string]error{}}
	var mu sync.Mutex
	read := func(p place, err error) {
		var all []located
		if err == nil {
			ctx, cancel := context.WithTimeout(ctx, 5*askTimeout)
			defer cancel()
			all, err = p.repositories(ctx, c.Keys)
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			found.unread[p.name] = err
		} else {
			found.places, found.repositories = append(found.places, p), append(found.repositories, all...)
		}
	}
	if bucket, err := c.bucket(); bucket != nil || err != nil {
		s3 := cmp.Or(c.Config.Get().Backup.S3, new(config.S3))
		read(place{name: bucketPlace, path: s3.Prefix + c.clusterDir(), store: repository.Sub(bucket, c.clusterDir())}, err)
	}
	var asking errgroup.Group
	asking.SetLimit(nodesAtOnce)
	for _, node := range nodes {
		if node.Live() && !node.IsEdge() {
			asking.Go(func() error {
				free, err := ask[room](ctx, c, node, wire.RouteRoom)
				if err != nil && !rpc.IsUnknownRoute(err) {
					read(place{name: node.Name}, err)
				}
				for _, disk := range slices.Sorted(maps.Keys(free.ForCopies)) {
					read(c.placeOn(node, disk, free.ForCopies[disk]), nil)
				}
				return nil
			})
		}
	}
	_ = asking.Wait() // The errors are in unread.
	slices.SortStableFunc(found.repositories, func(a, b located) int { return a.latest().Taken.Compare(b.latest().Taken) })
	return found
}

func (c *coordinator) placeOn(node wire.PeerStatus, disk string, free int64) place {
	path := "/var/lib/nodeinit/" + copiesDir + "/"
	if disk != dataPartition {
		path = "/run/nodeinit-pools/" + disk + "/copies/"
	}
	store := repository.Remote{Transport: c.ClientFor(node.ID), URL: rpc.URL(node.Address.String(), wire.RouteCopies+url.PathEscape(disk)+"/")}
	return place{name: node.Name, node: node.Name, path: path + c.clusterDir(), free: free, store: repository.Sub(store, c.clusterDir())}
}

// sources returns the repositories to restore from. A place that cannot be read may have a later copy, so that is an error.
func (c *coordinator) sources(ctx context.Context, nodes []wire.PeerStatus, fromFile bool, caller http.RoundTripper) ([]located, error) {
	if fromFile {
		return place{name: filePlace, store: repository.OfCaller(caller)}.repositories(ctx, c.Keys)
	}
	found := c.survey(ctx, nodes)
	if unread := found.problems(); len(unread) > 0 {
		return nil, fmt.Errorf("cannot list the backups on %s", unread[0])
	}
	return found.repositories, nil
}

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
	offered := repository.Handler(repository.Sub(l.place.store, l.folder()), func(err error) {
		if err == nil {
			failures.Store(0)
			stall.Reset(stallTimeout)
		} else if failures.Add(1) >= maxFailures || errors.Is(err, repository.ErrFull) {
			cancel(fmt.Errorf("%s: %w", l.place.name, err))
		}
	})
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
	order.Action = prune
	for _, kept := range next.Snapshots {
		order.Snapshots = append(order.Snapshots, kept.ID)
	}
	if _, err := c.run(ctx, it.source(), next, order, report); err != nil {
		return next, fmt.Errorf("it was copied, but older copies could not be deleted: %w", err)
	}
	return next, nil
}

// noting names what a node's progress is about.
func noting(progress *watch.Value[rpc.Progress], note string) func(rpc.Progress) {
	progress.Set(rpc.Progress{Note: note})
	return func(p rpc.Progress) { progress.Set(rpc.Progress{Done: p.Done, Total: p.Total, Note: note}) }
}

// saveToFile goes on past an item that fails: one machine that is off must not cost the backup of all others.
func (c *coordinator) saveToFile(ctx context.Context, order api.SaveOrder, caller http.RoundTripper, progress *watch.Value[rpc.Progress]) (saved api.SavedData, _ error) {
	items, _, err := c.look(ctx)
	if err != nil {
		return saved, err
	}
	file := place{name: filePlace, store: repository.OfCaller(caller)}
	for _, it := range items {
		if it.optedOut {
			saved.Missed = append(saved.Missed, optedOut(it))
			continue
		}
		if !order.DryRun {
			_, err = c.backUp(ctx, it, c.newRepository(it.subject, file), 1, noting(progress, "copying the "+it.String()))
		}
		if err != nil {
			saved.Missed = append(saved.Missed, api.Uncopied{What: it.String(), Why: err.Error()})
		} else {
			saved.Saved = append(saved.Saved, it.String())
		}
	}
	return saved, ctx.Err()
}
