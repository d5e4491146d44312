package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/plain"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// data makes, reads and fills a node's volumes.
type data struct {
	*pool.Set
	disk    *Disk
	plain   *plain.Reader
	mirrors *mirror.Node
}

func (d data) routes(keys *pki.Keyring) map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + wire.RouteMakeVolume:  rpc.FullOnly(keys, rpc.Command(keys, d.make)),
		"GET " + wire.RouteExportVolume: rpc.FullOnly(keys, rpc.Stream(d.export)),
		"POST " + wire.RouteFormatDisk: rpc.FullOnly(keys, rpc.Command(keys, func(ctx context.Context, _ rpc.Caller, order api.FormatOrder) (string, error) {
			return d.Format(ctx, order.Serial, order.DryRun)
		})),
	}
}

func (d data) make(ctx context.Context, _ rpc.Caller, order makeOrder) (none struct{}, _ error) {
	if !isFolderName(order.Folder) {
		return none, rpc.BadRequest("%q is not the name of a volume", order.Folder)
	}
	if _, err := os.Lstat(folder{order.Folder, live}.path(d.disk.Dir)); order.New && errors.Is(err, os.ErrNotExist) {
		if err := d.Receive(ctx, order.Folder, order.Size, func(string) error { return nil }); !errors.Is(err, errTaken) {
			return none, err
		}
	}
	path, err := d.disk.Path(order.Folder)
	if err != nil || d.IDOf(path) == "" {
		return none, err
	}
	return none, d.Limit(ctx, path, order.Size)
}

// Receive implements addon.Volumes.
func (d data) Receive(ctx context.Context, folder string, limit int64, fill func(dir string) error) error {
	if mirror.Is(folder) {
		return copies{d}.Make(ctx, folder, func(dir string) error { return mirror.Fill(ctx, dir, limit, fill) })
	}
	return d.receive(ctx, folder, limit, fill)
}

// receive sets the limit last, since the same files can take a little more room than they did.
func (d data) receive(ctx context.Context, folder string, limit int64, fill func(dir string) error) error {
	if !isFolderName(folder) {
		return fmt.Errorf("%q is not the name of a volume", folder)
	}
	work, err := d.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = work.Discard(ctx) }() // The next start does it otherwise.
	if err := fill(work.Dir); err != nil {
		return err
	}
	if err := work.Sync(ctx); err != nil {
		return err
	}
	if limit > 0 {
		if err := d.Limit(ctx, work.Data(), limit); err != nil {
			return err
		}
	}
	return d.disk.adopt(folder, work.Keep)
}

// Capture implements addon.Volumes.
func (d data) Capture(ctx context.Context, folder string, read func(ctx context.Context, dir string) error) error {
	if !d.disk.Checked.Get() {
		return errNodeStarting // A copy of a stale disk would pass for the latest.
	}
	return d.capture(ctx, folder, d.plain.ReadTwice, read)
}

type reading = func(ctx context.Context, dir string) error

func (d data) capture(ctx context.Context, folder string, ofPlain func(context.Context, string, reading) error, read reading) error {
	if mirror.Is(folder) {
		return d.mirrors.Capture(ctx, folder, read)
	}
	return d.snapshot(ctx, folder, ofPlain, read)
}

func (d data) snapshot(ctx context.Context, folder string, ofPlain func(context.Context, string, reading) error, read reading) error {
	path, err := d.disk.Path(folder)
	if err != nil {
		return err
	}
	if d.IDOf(path) == "" {
		return ofPlain(ctx, path, read)
	}
	snapshot, err := d.Snapshot(ctx, path)
	if err != nil {
		return err
	}
	defer func() { _ = snapshot.Discard(ctx) }() // The next start does it otherwise.
	return read(ctx, snapshot.Dir)
}

func (d data) export(ctx context.Context, query url.Values, to io.Writer) error {
	rpc.Audit(ctx, api.Volume{Folder: query.Get("folder")}.Audit)
	return d.capture(ctx, query.Get("folder"), d.plain.ReadOnce, func(ctx context.Context, dir string) error {
		var complaint strings.Builder
		tar := exec.CommandContext(ctx, "tar", "--create", "--format=posix", "--numeric-owner", "--sparse", "--xattrs", "--xattrs-include=*", "--blocking-factor=256", "--directory", dir, pool.DataName)
		if tar.Stdout, tar.Stderr = to, &complaint; tar.Run() != nil {
			return fmt.Errorf("cannot read the volume: %.300s", complaint.String())
		}
		return nil
	})
}
