package repository

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
)

const (
	// partial is the folder of the files that are being written.
	partial = ".partial"
	// abandonedAfter is when a file there was left by a power cut.
	abandonedAfter = time.Hour
	// spareForPruning is what restic's data leaves for its other files, without which no room could be freed.
	spareForPruning = 64 << 20
)

// Folder is a store on this machine.
type Folder struct {
	Dir string
	// Room returns how many bytes it may still take. Without it there is no limit.
	Room func() int64
}

func (f Folder) path(name string) string { return filepath.Join(f.Dir, filepath.FromSlash(name)) }

// List implements Store.
func (f Folder) List(ctx context.Context, folder string) (entries []Entry, _ error) {
	err := fs.WalkDir(os.DirFS(f.path(folder)), ".", func(name string, file fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil && file.Type().IsRegular() && !strings.HasPrefix(name, partial) {
			if info, err = file.Info(); err == nil {
				entries = append(entries, Entry{name, info.Size()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return errors.Join(err, ctx.Err())
	})
	return entries, err
}

// Size implements Store.
func (f Folder) Size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(f.path(name))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Get implements Store.
func (f Folder) Get(_ context.Context, name string, offset, length int64) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, 0, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return section{io.NewSectionReader(file, offset, length), file}, max(0, min(length, size-offset)), nil
}

// Put implements Store.
func (f Folder) Put(_ context.Context, name string, content io.Reader, size int64) error {
	if err := errors.Join(state.MakeDir(f.path(partial)), state.MakeDir(f.path(path.Dir(name)))); err != nil {
		return err
	}
	left, _ := os.ReadDir(f.path(partial)) // The next file tries again.
	for _, file := range left {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()).Abs() > abandonedAfter {
			_ = os.Remove(f.path(partial + "/" + file.Name()))
		}
	}
	var spare int64
	if strings.Contains(name, "/data/") {
		spare = spareForPruning
	}
	if f.Room != nil && size+spare > f.Room() {
		return ErrFull
	}
	file, err := os.CreateTemp(f.path(partial), "")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.CopyN(file, content, size)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return state.Rename(file.Name(), f.path(name))
}

// Delete implements Store. It takes the folders along that it leaves empty.
func (f Folder) Delete(_ context.Context, name string) error {
	err := os.Remove(f.path(name))
	for dir := path.Dir(name); err == nil && dir != "." && os.Remove(f.path(dir)) == nil; {
		dir = path.Dir(dir)
	}
	return err
}
