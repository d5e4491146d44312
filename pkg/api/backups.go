package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/backup/archive"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// BackupInfo says what a backup is of.
type BackupInfo struct {
	ClusterID string
	// Taken is by the clock of the node that took it.
	Taken time.Time
}

// Backup copies an encrypted backup of the objects alone from the voter at host.
func (c *Client) Backup(ctx context.Context, host string, to io.Writer) error {
	return c.order(host, func() error { return c.peer.Download(ctx, host, wire.RouteBackup, to) })
}

// CheckBackup reads such a backup to its end, and fails if it is truncated, altered or of another cluster.
func (c *Client) CheckBackup(backup io.Reader) (BackupInfo, error) {
	manifest, err := archive.Read(backup, c.keys, io.Discard)
	return BackupInfo{ClusterID: manifest.ClusterID, Taken: manifest.Taken}, err
}

// Uncopied is a claim or an imported image that lacks a copy.
type Uncopied struct {
	// What is "claim NAMESPACE/NAME" or "image NAME for PLATFORM".
	What string `json:"what"`
	Why  string `json:"why"`
	// OnPurpose is true if a claim has opted out, or its volume is not one of ours.
	OnPurpose bool `json:"onPurpose,omitempty"`
}

// SavedData says what a backup holds beside the objects.
type SavedData struct {
	Saved  []string   `json:"saved,omitempty"`
	Missed []Uncopied `json:"missed,omitempty"`
}

// SaveOrder has volumes and imported images written to the caller's file.
type SaveOrder struct {
	// DryRun only names them.
	DryRun bool `json:"dryRun,omitempty"`
}

// Audit words it for the audit log.
func (o SaveOrder) Audit() (what string, changes bool) { return "", !o.DryRun }

// BackupWithData writes the objects, volumes and imported images into an empty file, by way of the leader at host.
// If there is nothing but objects, the file is what Backup writes. Its error is ErrOldRelease if the cluster cannot do it.
func (c *Client) BackupWithData(ctx context.Context, host string, file *os.File, report func(Progress)) (SavedData, error) {
	saved, err := job[SavedData](ctx, c, host, wire.RouteSaveData, SaveOrder{DryRun: true}, nil, report)
	if err != nil {
		return saved, err
	}
	if len(saved.Saved) == 0 {
		return saved, c.Backup(ctx, host, file)
	}
	tar := repository.CreateTar(file)
	if err := tar.Add(repository.ObjectsName, func(to io.Writer) error { return c.Backup(ctx, host, to) }); err != nil {
		return saved, err
	}
	if saved, err = job[SavedData](ctx, c, host, wire.RouteSaveData, SaveOrder{}, tar, report); err != nil {
		return saved, err
	}
	return saved, tar.Seal(c.keys)
}

// BackupFile is one that was found whole.
type BackupFile struct {
	BackupInfo
	file io.ReaderAt
	size int64
	// tar is nil if it has only objects.
	tar *repository.Tar
}

// OpenBackup is CheckBackup for a file of either kind. report may be nil.
func (c *Client) OpenBackup(file io.ReaderAt, size int64, report func(Progress)) (_ *BackupFile, err error) {
	opened := &BackupFile{file: file, size: size}
	if !repository.IsTar(file) {
		opened.BackupInfo, err = c.CheckBackup(opened.Objects())
		return opened, err
	}
	var manifest archive.Manifest
	opened.tar, manifest, err = repository.OpenTar(file, size, c.keys, func(offset int64) {
		if report != nil {
			report(Progress{Done: offset, Total: size})
		}
	})
	opened.BackupInfo = BackupInfo{ClusterID: manifest.ClusterID, Taken: manifest.Taken}
	return opened, err
}

// Objects returns the part that Restore takes.
func (f *BackupFile) Objects() io.Reader {
	if f.HasData() {
		return f.tar.Objects()
	}
	return io.NewSectionReader(f.file, 0, f.size)
}

// HasData reports whether it holds volumes or images. f may be nil.
func (f *BackupFile) HasData() bool { return f != nil && f.tar != nil }

func (f *BackupFile) store() repository.Store {
	if f.HasData() {
		return f.tar
	}
	return nil
}

// Copy is one backup of one volume or imported image.
type Copy struct {
	// ID is the start of restic's name for the snapshot.
	ID string `json:"id"`
	// Claim is NAMESPACE/NAME. Either it or Image is set.
	Claim string    `json:"claim,omitempty"`
	Image string    `json:"image,omitempty"`
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Place is "s3", "file" or a node's name, and Repository is the path of restic's repository there.
	Place      string `json:"place"`
	Repository string `json:"repository"`
}

// ObjectsBackup is a scheduled backup of etcd.
type ObjectsBackup struct {
	Name  string    `json:"name"`
	Taken time.Time `json:"taken"`
	Bytes int64     `json:"bytes"`
	// Place is "s3" or a node's name.
	Place string `json:"place"`
}

// Backups are the scheduled ones, the oldest first.
type Backups struct {
	Objects []ObjectsBackup `json:"objects"`
	Copies  []Copy          `json:"copies"`
	// Unread are the places that could not be listed, each with the cause.
	Unread []string `json:"unread,omitempty"`
}

// Backups asks the node at host. It needs no cluster to list the bucket, but only the leader lists the copies on other machines.
func (c *Client) Backups(ctx context.Context, host string) (backups Backups, _ error) {
	err := c.order(host, func() (err error) {
		backups, err = rpc.Trusted(rpc.Get[Backups](ctx, c.peer, host, wire.RouteBackups))
		return err
	})
	return backups, err
}

// DownloadBackup copies a backup of the objects from the bucket, by way of the node at host.
func (c *Client) DownloadBackup(ctx context.Context, host, name string, to io.Writer) error {
	return c.order(host, func() error {
		return c.peer.Download(ctx, host, wire.RouteBucketFile+"?name="+url.QueryEscape(name), to)
	})
}

// DataOrder brings back each volume and imported image that no machine has. It is safe to repeat.
type DataOrder struct {
	// Taken is the time of the objects. Of a volume's scheduled copies, the first since then is used, or else the last.
	Taken time.Time `json:"taken"`
	// Gone are the nodes that do not answer and whose volumes may go to others.
	Gone     []string `json:"gone,omitempty"`
	FromFile bool     `json:"fromFile,omitempty"`
	// DryRun takes every such node for gone.
	DryRun bool `json:"dryRun,omitempty"`
}

// Audit words it for the audit log.
func (o DataOrder) Audit() (what string, changes bool) { return "", !o.DryRun }

// DataStep is what becomes of one volume or image.
type DataStep struct {
	What string `json:"what"`
	// Copy is zero if there is none.
	Copy Copy `json:"copy,omitzero"`
	// From is a volume's node in the backup, and To the one that gets it.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	// Mirror is the node with a mirrored volume's other copy, if that does not answer either.
	Mirror string `json:"mirror,omitempty"`
	// Skipped is why nothing is tried, and Failed why a try did not work.
	Skipped string `json:"skipped,omitempty"`
	Failed  string `json:"failed,omitempty"`
}

// RestoreData gives an order to the leader at host. It uses the file's copies if that has any, and else the scheduled ones.
func (c *Client) RestoreData(ctx context.Context, host string, file *BackupFile, order DataOrder, report func(Progress)) ([]DataStep, error) {
	order.FromFile = file.HasData()
	return job[[]DataStep](ctx, c, host, wire.RouteRestoreData, order, file.store(), report)
}

// FetchOrder puts a copy of one claim on a node, as an orphan that RestoreVolume can then give to the claim.
type FetchOrder struct {
	Claim string `json:"claim"`
	// ID is a copy's. Without it, the latest is taken.
	ID string `json:"id,omitempty"`
	// Node may be left to the leader.
	Node     string `json:"node,omitempty"`
	FromFile bool   `json:"fromFile,omitempty"`
	DryRun   bool   `json:"dryRun,omitempty"`
}

// Audit words it for the audit log.
func (o FetchOrder) Audit() (what string, changes bool) { return "claim=" + o.Claim, !o.DryRun }

// Fetched is a copy, and the volume that is made of it.
type Fetched struct {
	Copy   Copy   `json:"copy"`
	Volume Volume `json:"volume"`
}

// FetchCopy gives an order to the leader at host. The file may be nil.
func (c *Client) FetchCopy(ctx context.Context, host string, file *BackupFile, order FetchOrder, report func(Progress)) (Fetched, error) {
	order.FromFile = file.HasData()
	return job[Fetched](ctx, c, host, wire.RouteFetchCopy, order, file.store(), report)
}

func job[Out, In any](ctx context.Context, c *Client, host, route string, order In, offered repository.Store, report func(Progress)) (result Out, _ error) {
	handler := http.NotFoundHandler()
	if offered != nil {
		handler = repository.Handler(offered, nil)
	}
	err := c.order(host, func() (err error) {
		result, err = rpc.Run[Out](ctx, c.peer, host, route, order, handler, func(p rpc.Progress) {
			if report != nil {
				report(Progress(p))
			}
		})
		return err
	})
	if rpc.IsUnknownRoute(err) {
		return result, ErrOldRelease
	}
	return result, err
}
