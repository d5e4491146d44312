// Package replace writes a user's file in one step.
package replace

import (
	"errors"
	"os"
	"path/filepath"
)

// File makes or replaces the file at path once write has succeeded. Only its owner can read the new one.
func File(path string, write func(*os.File) error) error {
	next, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(next.Name()) }()
	if err := errors.Join(write(next), keepOwner(next, path), next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	// Not every system can sync a folder.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}
