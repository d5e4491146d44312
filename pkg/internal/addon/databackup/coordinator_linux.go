package databackup

import (
	"context"
	"errors"
	"sync"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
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
	return itemsOf(volumes, claims, images, nodes), nodes, err
}
