package databackup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/backup"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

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
		if !node.Live() && !node.IsEdge() {
			found.silent = append(found.silent, node.Name)
		} else if !node.IsEdge() {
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
