package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// DefaultPath returns the first file that kubectl reads.
func DefaultPath() (string, error) {
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if path != "" {
			return path, nil
		}
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".kube", "config"), err
}

// MergeInto replaces the file at path in one step, or makes it. Only its owner can read the result.
func MergeInto(path string, fresh []byte) (Result, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return Result{}, err
	}
	// kubectl takes the same lock.
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return Result{}, fmt.Errorf("another program is writing it; if none is, remove %s.lock", path)
	} else if err != nil {
		return Result{}, err
	}
	defer func() { _, _ = lock.Close(), os.Remove(lock.Name()) }()

	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return Result{}, errors.New("it is not a regular file")
	}
	existing, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	merged, result, err := merge(existing, fresh)
	if err != nil {
		return Result{}, err
	}
	next, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = os.Remove(next.Name()) }()
	_, err = next.Write(merged)
	if err = errors.Join(err, keepOwner(next, path), next.Sync(), next.Close()); err != nil {
		return Result{}, err
	}
	return result, os.Rename(next.Name(), path)
}
