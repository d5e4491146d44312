package mirror

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// podGroups are the cgroups of the pods that have a volume.
type podGroups []string

// groupsOf takes paths in the pods' folders.
func groupsOf(published []string) (groups podGroups) {
	for _, path := range published {
		uid, _, _ := strings.Cut(strings.TrimPrefix(path, podsDir), "/")
		for _, class := range []string{"", "*/"} {
			found, _ := filepath.Glob("/sys/fs/cgroup/kubepods.slice/" + class + "*-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice") // A UID has no wildcard.
			groups = append(groups, found...)
		}
	}
	return groups
}

func (g podGroups) kill() error   { return g.write("cgroup.kill", "1") }
func (g podGroups) pause() error  { return g.write("cgroup.freeze", "1") }
func (g podGroups) resume() error { return g.write("cgroup.freeze", "0") }

// paused is true once each process has left the system call that it was in.
func (g podGroups) paused() bool {
	return !slices.ContainsFunc(g, func(dir string) bool {
		events, _ := os.ReadFile(filepath.Join(dir, "cgroup.events")) // The pod may be gone.
		return strings.Contains(string(events), "frozen 0")
	})
}

func (g podGroups) write(name, value string) (failures error) {
	for _, dir := range g {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(value), 0); !errors.Is(err, os.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
