// Package repository has the places where restic's repositories lie: a folder, a tar file, and either of those on another machine.
// All that they hold is encrypted already.
package repository

import (
	"context"
	"errors"
	"io"
)

// ErrFull is a store's answer when it has no room.
var ErrFull = errors.New("it has no room")

// Entry is a file in a store.
type Entry struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

// Store holds files that are written whole, by paths with slashes. One that is missing gives fs.ErrNotExist.
type Store interface {
	// List returns all below a folder, whose path ends in a slash, by their paths from there.
	List(ctx context.Context, folder string) ([]Entry, error)
	Size(ctx context.Context, name string) (int64, error)
	// Get also returns the length, which is less than was asked for at the end of a file.
	Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, int64, error)
	// Put returns once the file is durable. Until then the name keeps what it had.
	Put(ctx context.Context, name string, content io.Reader, size int64) error
	Delete(ctx context.Context, name string) error
}

// Sub returns one folder of a store, whose path ends in a slash.
func Sub(store Store, folder string) Store {
	return Routed(func(name string) (Store, string) { return store, folder + name })
}

// Routed is a store that sends each path on, to another store and another path.
type Routed func(name string) (Store, string)

// List implements Store.
func (r Routed) List(ctx context.Context, folder string) ([]Entry, error) {
	store, folder := r(folder)
	return store.List(ctx, folder)
}

// Size implements Store.
func (r Routed) Size(ctx context.Context, name string) (int64, error) {
	store, name := r(name)
	return store.Size(ctx, name)
}

// Get implements Store.
func (r Routed) Get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, int64, error) {
	store, name := r(name)
	return store.Get(ctx, name, offset, length)
}

// Put implements Store.
func (r Routed) Put(ctx context.Context, name string, content io.Reader, size int64) error {
	store, name := r(name)
	return store.Put(ctx, name, content, size)
}

// Delete implements Store.
func (r Routed) Delete(ctx context.Context, name string) error {
	store, name := r(name)
	return store.Delete(ctx, name)
}

// DeleteAll deletes what is below a folder.
func DeleteAll(ctx context.Context, store Store, folder string) error {
	entries, err := store.List(ctx, folder)
	for _, entry := range entries {
		if err == nil {
			err = store.Delete(ctx, folder+entry.Name)
		}
	}
	return err
}

type section struct {
	io.Reader
	io.Closer
}
