// Package state stores small files so that a power cut leaves either the old
// or the new content, each with the version of its format.
package state

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// File is one stored value.
type File[T any] struct {
	Path       string
	Format     int
	Migrations []Migration
}

// Load returns the stored value, and false if there is none yet.
func (f File[T]) Load() (value T, found bool, err error) {
	encoded, err := os.ReadFile(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	if value, err = Decode[T](f.Format, encoded, f.Migrations...); err != nil {
		return value, false, fmt.Errorf("%s: %w", f.Path, err)
	}
	return value, true, nil
}

// Save makes the value durable.
func (f File[T]) Save(value T) error {
	encoded, err := Encode(f.Format, value, f.Migrations...)
	if err != nil {
		return err
	}
	return WriteFile(f.Path, append(encoded, '\n'), 0o600)
}

// Overwrite is Save for a file that has held a secret, which its old blocks would keep.
func (f File[T]) Overwrite(value T) error {
	old, err := os.OpenFile(f.Path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = old.Close() }()
	if err := f.Save(value); err != nil {
		return err
	}
	before, err := old.Stat()
	if now, _ := os.Stat(f.Path); err != nil || os.SameFile(before, now) {
		return err
	}
	return Zero(old)
}

// WriteFile replaces a file atomically and durably, making its folder if need
// be. Equal content is left alone, which spares SD cards. renameio would
// neither sync the folder nor build for Windows.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	if current, err := os.ReadFile(path); err == nil && bytes.Equal(current, content) {
		return nil
	}
	dir := filepath.Dir(path)
	if err := MakeDir(dir); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return Rename(temp.Name(), path)
}

// Rename moves a file or folder within one folder, durably.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// MakeDir syncs each folder that it adds, or a file synced inside could vanish with it.
func MakeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a folder.
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// SetAside moves a file or folder out of the way, to the first free name of the
// form PATH.aside-N. Nothing there is fine.
func SetAside(path string) error {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for n := 1; ; n++ {
		aside := fmt.Sprintf("%s.aside-%d", path, n)
		switch _, err := os.Lstat(aside); {
		case errors.Is(err, fs.ErrNotExist):
			return Rename(path, aside)
		case err != nil:
			return err
		}
	}
}

// SyncTree makes durable a folder that other code wrote.
func SyncTree(root string) error {
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return syncDir(path) // It serves for files as well.
	})
	return errors.Join(err, syncDir(filepath.Dir(root)))
}

// Zero overwrites a file in place, durably.
func Zero(file *os.File) error {
	info, err := file.Stat()
	if err == nil {
		_, err = file.WriteAt(make([]byte, info.Size()), 0)
	}
	return errors.Join(err, file.Sync())
}
