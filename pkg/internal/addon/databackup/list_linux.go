package databackup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/backup"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// largestUpload is what S3 takes in one request.
const largestUpload = 5 << 30

// list has the backups of every cluster of this name, since blank machines are in none or in a new one.
func (c *coordinator) list(ctx context.Context, _ rpc.Caller, _ url.Values) (api.Backups, error) {
	all := api.Backups{Objects: []api.ObjectsBackup{}, Copies: []api.Copy{}}
	add := func(place string, file repository.Entry) {
		if taken, scheduled := backup.TakenAt(file.Name); scheduled {
			all.Objects = append(all.Objects, api.ObjectsBackup{Name: file.Name, Taken: taken, Bytes: file.Size, Place: place})
		}
	}
	own, _ := os.ReadDir(filepath.Join(filepath.Dir(c.Dir), "backups")) // Only a voter has any.
	for _, file := range own {
		if info, err := file.Info(); err == nil {
			add(c.Self.Get().Name, repository.Entry{Name: file.Name(), Size: info.Size()})
		}
	}
	_, nodes, _ := c.Leader.NodeStatuses() // Only the leader knows them.
	found := c.survey(ctx, nodes)
	if bucket, _ := c.bucket(); bucket != nil && found.unread[bucketPlace] == nil { // The survey has its error.
		files, err := bucket.Files(ctx, c.Config.Get().Cluster+"-")
		if err != nil {
			found.unread[bucketPlace] = err
		}
		for _, file := range files {
			add(bucketPlace, file)
		}
	}
	for _, l := range found.repositories {
		for _, s := range l.Snapshots {
			all.Copies = append(all.Copies, l.describe(s))
		}
	}
	all.Unread = found.problems()
	for _, name := range found.silent {
		all.Unread = append(all.Unread, name+": it does not answer")
	}
	slices.SortStableFunc(all.Objects, func(a, b api.ObjectsBackup) int { return a.Taken.Compare(b.Taken) })
	slices.SortStableFunc(all.Copies, func(a, b api.Copy) int { return a.Taken.Compare(b.Taken) })
	return all, nil
}

func (c *coordinator) bucketFile(ctx context.Context, query url.Values, to io.Writer) error {
	name := query.Get("name")
	bucket, err := c.bucket()
	if err != nil {
		return err
	} else if bucket == nil {
		return rpc.BadRequest("this machine's seed names no S3 bucket")
	}
	var content io.ReadCloser
	if _, scheduled := backup.TakenAt(name); scheduled {
		content, _, err = bucket.Get(ctx, name, 0, largestUpload)
	}
	if errors.Is(err, fs.ErrNotExist) || err == nil && content == nil {
		return rpc.BadRequest("the bucket has no backup named %q; see `nodeinit backup list`", name)
	} else if err != nil {
		return fmt.Errorf("%s: %w", bucketPlace, err)
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}
