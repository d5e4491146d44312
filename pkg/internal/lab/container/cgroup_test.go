//go:build linux

package container

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestParseHierarchies(t *testing.T) {
	hybrid := parseHierarchies("3:cpu,cpuacct:/a/b\n2:name=systemd:/outer/c\n1:pids:/\n0::/\n", `
36 27 0:32 / /sys/fs/cgroup rw - tmpfs tmpfs rw
37 36 0:33 / /sys/fs/cgroup/cpu,cpuacct rw shared:4 - cgroup cgroup rw,cpu,cpuacct
38 36 0:34 /outer /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
39 36 0:35 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
`)
	want := []hierarchy{
		{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/a/b"},
		{"name=systemd", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/systemd/c"},
		{"", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/unified"},
	}
	if !slices.Equal(hybrid, want) || isUnified(hybrid) {
		t.Errorf("got %v, want %v", hybrid, want)
	}
	unified := parseHierarchies("0::/user.slice/a.scope\n", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n")
	if len(unified) != 1 || !isUnified(unified) || unified[0].own != "/sys/fs/cgroup/user.slice/a.scope" {
		t.Errorf("got %v", unified)
	}
}

func TestDelegatingParentIsTheNearestWithAllControllers(t *testing.T) {
	top := t.TempDir()
	own := filepath.Join(top, "users/one/session")
	if err := os.MkdirAll(own, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"cgroup.controllers":               "cpuset cpu io memory pids",
		"users/cgroup.subtree_control":     "cpuset cpu memory pids",
		"users/one/cgroup.subtree_control": "memory pids",
	} {
		if err := os.WriteFile(filepath.Join(top, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := delegatingParent(hierarchy{top: top, own: own}); err != nil || got != filepath.Join(top, "users") {
		t.Errorf("got %s, %v", got, err)
	}
}
