package databackup

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/backup"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/restic"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// volumeEntry and imageEntry are the one name at the top of a snapshot.
	volumeEntry, imageEntry = "data", "image.tar"
	// dataPartition is the ID of the disk that every node has.
	dataPartition = "data"
	// copiesDir is on that.
	copiesDir = "backups/copies"
	// jobsDir has restic's sockets and locks.
	jobsDir = units.RunDir + "/restic"
)

// action is what a node does with a repository.
type action string

const (
	save  action = "save"
	load  action = "load"
	prune action = "prune"
)

// resticOrder is the leader's.
type resticOrder struct {
	Action   action  `json:"action"`
	Subject  subject `json:"subject"`
	Password string  `json:"password"`
	// Snapshots are the one to load, or those that a prune keeps.
	Snapshots []string `json:"snapshots,omitempty"`
	// Limit is that of a volume that is loaded.
	Limit int64 `json:"limit,omitempty"`
	// Cramped is true of a prune in a place that has no room to repack.
	Cramped bool `json:"cramped,omitempty"`
	// Recurs is true if it pays to cache what restic reads.
	Recurs bool `json:"recurs,omitempty"`
}

// room is what a node has free.
type room struct {
	// ForCopies is by disk.
	ForCopies  map[string]int64 `json:"forCopies"`
	ForVolumes int64            `json:"forVolumes"`
}

// node is each node's part.
type node struct {
	home    string
	volumes addon.Volumes
	images  *images.Library
}

func (n node) work(ctx context.Context, order resticOrder, leader http.RoundTripper, progress *watch.Value[rpc.Progress]) (made restic.Snapshot, _ error) {
	var cache string
	if order.Recurs {
		cache = filepath.Join(n.home, "backups/cache")
	}
	r, err := restic.Open(ctx, repository.OfCaller(leader), order.Password, jobsDir, cache)
	if err != nil {
		return made, err
	}
	defer r.Close()
	r.Report = func(done, total int64) { progress.Set(rpc.Progress{Done: done, Total: total}) }
	switch {
	case order.Action == save:
		return n.save(ctx, r, order.Subject)
	case order.Action == prune && len(order.Snapshots) > 0:
		return made, r.KeepOnly(ctx, order.Snapshots, order.Cramped)
	case order.Action == load && len(order.Snapshots) == 1 && order.Subject.Folder != "":
		return made, n.volumes.Receive(ctx, order.Subject.Folder, order.Limit, func(dir string) error { return r.Restore(ctx, order.Snapshots[0], dir) })
	case order.Action == load && len(order.Snapshots) == 1:
		archive, dump := io.Pipe()
		defer archive.Close()
		go func() { _ = dump.CloseWithError(r.Dump(ctx, order.Snapshots[0], imageEntry, dump)) }()
		return made, n.images.Restore(ctx, order.Subject.Image, order.Subject.Target, archive)
	}
	return made, errors.New("this release does not know that order")
}

func (n node) save(ctx context.Context, r *restic.Repository, of subject) (made restic.Snapshot, _ error) {
	if err := r.Prepare(ctx); err != nil {
		return made, err
	}
	if of.Folder == "" {
		return r.BackupStream(ctx, imageEntry, func(to io.Writer) error { return n.images.Export(ctx, of.Image, of.Target, to) })
	}
	err := n.volumes.Capture(ctx, of.Folder, func(ctx context.Context, dir string) (err error) {
		made, err = r.Backup(ctx, dir, volumeEntry)
		return err
	})
	return made, err
}

// folders are where the node keeps copies for others, by disk.
func (n node) folders() map[string]repository.Folder {
	dirs := n.volumes.CopiesDirs()
	dirs[dataPartition] = filepath.Join(n.home, copiesDir)
	all := map[string]repository.Folder{}
	for disk, dir := range dirs {
		all[disk] = repository.Folder{Dir: dir, Room: func() int64 {
			existing := dir
			for _, err := os.Stat(existing); err != nil && existing != "/"; _, err = os.Stat(existing) {
				existing = filepath.Dir(existing)
			}
			return backup.RoomIn(existing)
		}}
	}
	return all
}

func (n node) room(context.Context, rpc.Caller, url.Values) (room, error) {
	free := room{ForCopies: map[string]int64{}, ForVolumes: n.volumes.RoomForNew()}
	for disk, folder := range n.folders() {
		free.ForCopies[disk] = folder.Room()
	}
	return free, nil
}

// ServeHTTP serves the copies.
func (n node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	folder, attached := n.folders()[r.PathValue("disk")]
	if !attached {
		http.Error(w, "that disk is missing", http.StatusServiceUnavailable)
		return
	}
	http.StripPrefix(wire.RouteCopies+r.PathValue("disk"), repository.Handler(folder, nil)).ServeHTTP(w, r)
}
