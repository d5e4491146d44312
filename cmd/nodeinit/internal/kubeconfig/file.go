package kubeconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/replace"
)

// DefaultPaths returns the files that kubectl reads, of which there is at least one.
func DefaultPaths() ([]string, error) {
	if paths := slices.DeleteFunc(filepath.SplitList(os.Getenv("KUBECONFIG")), func(path string) bool { return path == "" }); len(paths) > 0 {
		return paths, nil
	}
	home, err := os.UserHomeDir()
	return []string{filepath.Join(home, ".kube", "config")}, err
}

// MergeInto replaces the file at path in one step, or makes it. It hides nothing
// of the later files, which kubectl reads after that one.
func MergeInto(path string, fresh []byte, later ...string) (result Result, _ error) {
	var others []*yaml.Node
	for _, other := range later {
		// kubectl skips one that is missing, and reports one that is broken.
		text, _ := os.ReadFile(other)
		if document, _ := parse(text); document != nil {
			others = append(others, document.Content[0])
		}
	}
	err := edit(path, func(existing []byte) (merged []byte, err error) {
		merged, result, err = merge(existing, fresh, others)
		return merged, err
	})
	return result, err
}

// editIf takes no lock for, and makes nothing of, a file that would not change.
func editIf(path string, change func(existing []byte) (next []byte, changed bool, _ error)) (changed bool, _ error) {
	existing, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if _, changed, err = change(existing); err != nil || !changed {
		return false, err
	}
	return true, edit(path, func(existing []byte) ([]byte, error) {
		next, _, err := change(existing)
		return next, err
	})
}

// edit replaces a file in one step, or makes it.
func edit(path string, change func(existing []byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// kubectl takes the same lock.
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("another program is writing it; if none is, remove %s.lock", path)
	} else if err != nil {
		return err
	}
	defer func() { _, _ = lock.Close(), os.Remove(lock.Name()) }()

	if linked, err := filepath.EvalSymlinks(path); err == nil {
		path = linked
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	existing, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	changed, err := change(existing)
	if err != nil {
		return err
	}
	return replace.File(path, func(next *os.File) error {
		_, err := next.Write(changed)
		return err
	})
}
