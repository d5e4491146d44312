package restic

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
)

// Snapshot is what a backup has made.
type Snapshot struct {
	ID    string `json:"id"`
	Bytes int64  `json:"bytes"`
}

// Prepare makes the repository if it is new. Otherwise it has restic note which of its files are gone,
// or each later snapshot would rely on those too.
func (r *Repository) Prepare(ctx context.Context) error {
	if _, err := r.store.Size(ctx, "config"); err == nil {
		_, err = r.run(ctx, call{out: io.Discard, args: []string{"repair", "index"}})
		return err
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// restic refuses to begin where a try that was cut short has left its key.
	if err := repository.DeleteAll(ctx, r.store, "keys/"); err != nil {
		return err
	}
	_, err := r.run(ctx, call{args: []string{"init", "--repository-version=2"}})
	return err
}

func (r *Repository) backup(ctx context.Context, c call) (Snapshot, error) {
	// The folder and the machine may differ each time, and the last snapshot is still the one to compare with.
	c.args = append([]string{"backup", "--host=nodeinit", "--group-by="}, c.args...)
	last, err := r.run(ctx, c)
	if err == nil && last.Snapshot == "" {
		err = errors.New("restic has made no snapshot")
	}
	return Snapshot{ID: last.Snapshot, Bytes: last.Processed}, err
}

// Backup stores one entry of a folder. Its error wraps fs.ErrNotExist if files have vanished meanwhile.
func (r *Repository) Backup(ctx context.Context, dir, entry string) (Snapshot, error) {
	return r.backup(ctx, call{dir: dir, args: []string{"--", entry}})
}

// BackupStream stores what write writes, as one file.
func (r *Repository) BackupStream(ctx context.Context, name string, write func(io.Writer) error) (Snapshot, error) {
	return r.backup(ctx, call{in: write, args: []string{"--stdin", "--stdin-filename=" + name}})
}

// Restore writes a snapshot into a folder.
func (r *Repository) Restore(ctx context.Context, snapshot, dir string) error {
	_, err := r.run(ctx, call{args: []string{"restore", "--sparse", "--target=" + dir, "--", snapshot}})
	return err
}

// Dump writes one file of a snapshot.
func (r *Repository) Dump(ctx context.Context, snapshot, name string, to io.Writer) error {
	_, err := r.run(ctx, call{out: to, args: []string{"dump", "--", snapshot, "/" + name}})
	return err
}

// KeepOnly deletes all other snapshots, and what no snapshot needs. Where it is cramped, it rewrites no file to that end.
func (r *Repository) KeepOnly(ctx context.Context, keep []string, cramped bool) error {
	stored, err := r.store.List(ctx, "snapshots/")
	for _, snapshot := range stored {
		if err == nil && !slices.Contains(keep, snapshot.Name) {
			err = r.store.Delete(ctx, "snapshots/"+snapshot.Name) // That is all that restic's forget does.
		}
	}
	if err != nil {
		return err
	}
	args := []string{"prune", "--max-unused=15%"}
	if cramped {
		args = append(args, "--max-repack-size=0")
	}
	_, err = r.run(ctx, call{out: io.Discard, args: args})
	return err
}
