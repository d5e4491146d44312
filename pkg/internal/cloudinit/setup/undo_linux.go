package setup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

// ledger is what has been done to the machine, so that it can be undone when a key is taken out.
type ledger struct {
	Files    map[string]written `json:"files,omitempty"`
	Users    []string           `json:"users,omitempty"`
	Timezone bool               `json:"timezone,omitempty"`
	SSH      bool               `json:"ssh,omitempty"`
}

// written is either the digest of a whole file, or the text that was appended to one.
type written struct {
	Digest   string `json:"digest,omitempty"`
	Appended []byte `json:"appended,omitempty"`
}

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// asideOf is where a file waits that one of the seed's has replaced. Those who read a whole folder pass over such a name.
func (s system) asideOf(name string) string {
	return s.path(filepath.Join(filepath.Dir(name), "."+filepath.Base(name)+".before-seed"))
}

// setAside keeps the first file that was not ours.
func (s system) setAside(name string) error {
	if err := os.Link(s.path(name), s.asideOf(name)); !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// unwrite takes back what was written, unless somebody has changed it since.
func (s system) unwrite(name string, was written) (changed bool, _ error) {
	content, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if was.Digest == "" {
		before, after, found := bytes.Cut(content, was.Appended)
		if !found || len(was.Appended) == 0 {
			return false, nil
		}
		return true, s.rewrite(name, slices.Concat(before, after))
	}
	if digestOf(content) != was.Digest {
		return false, nil
	}
	if err := state.Rename(s.asideOf(name), s.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return true, err
	}
	return true, os.Remove(s.path(name))
}

// rewrite keeps the file's mode and owner.
func (s system) rewrite(name string, content []byte) error {
	info, err := os.Stat(s.path(name))
	if err != nil {
		return err
	}
	if _, err := s.put(name, content, info.Mode().Perm()); err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Chown(s.path(name), int(owner.Uid), int(owner.Gid))
}

// removeUsers ends the accounts that are no longer wanted. Their homes stay.
func (s system) removeUsers(ctx context.Context, wanted []hostconf.User) error {
	var errs []error
	var names []string
	for _, user := range wanted {
		names = append(names, user.Name)
	}
	for _, name := range s.done.Users {
		if uid, exists := s.idOf("passwd", name); !exists || !isPerson(uid) || slices.Contains(names, name) {
			continue
		}
		// Without --force, an account that is logged in would stay.
		if err := errors.Join(s.setKeys(hostconf.User{Name: name}), s.run(ctx, "userdel", "--force", "--", name)); err != nil {
			errs, names = append(errs, err), append(names, name)
		}
	}
	s.done.Users = names
	return errors.Join(errs...)
}

// drop reports whether there was such a file.
func (s system) drop(name string) (bool, error) {
	err := os.Remove(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
