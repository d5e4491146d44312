package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

// readers are what has read its folder by the time that the daemon starts, and how it reads it again.
var readers = []struct {
	folder  string
	command []string
}{
	{"/etc/systemd/system/", []string{"systemctl", "daemon-reload"}},
	{"/etc/modules-load.d/", []string{"systemctl", "restart", "systemd-modules-load.service"}},
	{"/etc/sysctl.d/", []string{"systemctl", "restart", "systemd-sysctl.service"}},
	{"/etc/systemd/network/", []string{"networkctl", "reload"}},
	{"/etc/systemd/resolved.conf.d/", []string{"systemctl", "try-restart", "systemd-resolved.service"}},
	{"/etc/systemd/journald.conf.d/", []string{"systemctl", "try-restart", "systemd-journald.service"}},
}

func (s system) writeFiles(ctx context.Context, files []hostconf.File) error {
	var errs []error
	var changed []string
	files = joinByPath(files)
	for name, was := range s.done.Files {
		stays := func(f hostconf.File) bool {
			return f.Path == name && (f.Append && bytes.Equal(f.Content, was.Appended) || !f.Append && was.Digest != "")
		}
		if slices.ContainsFunc(files, stays) {
			continue
		}
		undone, err := s.unwrite(name, was)
		if errs = append(errs, err); undone {
			changed = append(changed, name)
		}
		if err == nil {
			delete(s.done.Files, name)
		}
	}
	for _, file := range files {
		wrote, err := s.writeFile(file)
		if errs = append(errs, err); wrote {
			changed = append(changed, file.Path)
		}
	}
	for _, reader := range readers {
		if slices.ContainsFunc(changed, func(path string) bool { return strings.HasPrefix(path, reader.folder) }) {
			errs = append(errs, s.run(ctx, reader.command...))
		}
	}
	return errors.Join(errs...)
}

// joinByPath makes one entry of those for one file, which is then written only if its end result differs.
func joinByPath(files []hostconf.File) (joined []hostconf.File) {
	position := map[string]int{}
	for _, file := range files {
		i, seen := position[file.Path]
		if !seen {
			position[file.Path], joined = len(joined), append(joined, file)
			continue
		}
		if file.Append {
			file.Content, file.Append = slices.Concat(joined[i].Content, file.Content), joined[i].Append
		}
		joined[i] = file
	}
	return joined
}

func (s system) writeFile(file hostconf.File) (wrote bool, _ error) {
	old, err := os.ReadFile(s.path(file.Path))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	content, entry := file.Content, written{Digest: digestOf(file.Content)}
	switch {
	// A file under /var has it from an earlier boot, while the image's may always have had it.
	case file.Append && bytes.Contains(old, file.Content) && file.Lasts():
		content, entry = old, written{Appended: file.Content}
	case file.Append && bytes.Contains(old, file.Content):
		content, entry = old, s.done.Files[file.Path]
	case file.Append:
		content, entry = append(old, file.Content...), written{Appended: file.Content}
	case !bytes.Equal(old, content) && digestOf(old) != s.done.Files[file.Path].Digest:
		if err := s.setAside(file.Path); err != nil {
			slog.Warn("cannot keep the file that the seed's replaces", "path", file.Path, "error", err)
		}
	}
	if wrote, err = s.put(file.Path, content, os.FileMode(file.Mode).Perm()); err != nil {
		return false, err
	}
	if s.done.Files == nil {
		s.done.Files = map[string]written{}
	}
	s.done.Files[file.Path] = entry
	user, group, _ := strings.Cut(file.Owner, ":")
	uid, userErr := s.owner("passwd", user)
	gid, groupErr := s.owner("group", group)
	if err := errors.Join(userErr, groupErr); err != nil {
		return wrote, fmt.Errorf("%s belongs to root: %w", file.Path, err)
	}
	// A change of owner clears the set-ID bits, so it comes first.
	return wrote, errors.Join(os.Chown(s.path(file.Path), uid, gid), unix.Chmod(s.path(file.Path), file.Mode))
}

// owner returns -1, which changes nothing, for no name.
func (s system) owner(table, name string) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, found := s.idOf(table, name); found {
		return id, nil
	}
	if id, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(id), nil
	}
	return 0, fmt.Errorf("/etc/%s has no %s", table, name)
}
