package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const censusPeriod = 5 * time.Second

// Census is a node's part: it reports the volumes that are on its disk.
type Census struct{ Self *watch.Value[peer.Report] }

// Run looks now and then until ctx ends.
func (c *Census) Run(ctx context.Context) error {
	for live := true; live; live = watch.Wait(ctx, censusPeriod) {
		folders, err := os.ReadDir(cluster.VolumesDir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var marks []string
		for _, folder := range folders {
			marks = append(marks, mark(folder.Name()))
		}
		c.Self.Update(func(r *peer.Report) { r.Volumes = marks })
	}
	return nil
}
