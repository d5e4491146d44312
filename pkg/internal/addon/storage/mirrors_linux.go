package storage

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
)

// copies are a node's volumes as package mirror needs them.
type copies struct{ data }

// Locate implements mirror.Folders. No copy is found before the stamps have been compared.
func (c copies) Locate(folder string) (string, arbiter.Data) {
	switch path, err := c.disk.Path(folder); {
	case errors.Is(err, errHeld):
		return "", arbiter.Doubted
	case !c.disk.Checked.Get():
	case err == nil:
		return path, arbiter.Present
	case errors.Is(err, errAbsent):
		return "", arbiter.Missing
	}
	return "", arbiter.Awaited
}

// Make implements mirror.Folders.
func (c copies) Make(ctx context.Context, folder string, fill func(dir string) error) error {
	return c.receive(ctx, folder, 0, func(dir string) error { return fill(filepath.Join(dir, pool.DataName)) })
}

// Snapshot implements mirror.Folders.
func (c copies) Snapshot(ctx context.Context, folder string, read func(dir string) error) error {
	return c.snapshot(ctx, folder, c.plain.ReadOnce, func(_ context.Context, dir string) error { return read(filepath.Join(dir, pool.DataName)) })
}

// Refresh implements mirror.Folders.
func (c copies) Refresh() { c.disk.refresh() }

// mounts are the volumes of both kinds, for the kubelet.
type mounts struct {
	disk    *Disk
	mirrors *mirror.Node
}

// Path implements csi.Volumes.
func (m mounts) Path(ctx context.Context, handle string) (string, error) {
	if mirror.Is(handle) {
		return m.mirrors.Mount(ctx, handle)
	}
	return m.disk.Path(handle)
}

// Use implements csi.Volumes.
func (m mounts) Use(ctx context.Context, handle string) (used, available, size int64, _ error) {
	if mirror.Is(handle) {
		return m.mirrors.Use(handle)
	}
	return m.disk.Use(ctx, handle)
}
