//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// labPrefix tells the cgroups of these labs from those of any other.
var labPrefix = fmt.Sprintf("e2e-%d-", os.Getpid())

// labCLI runs `nodeinit lab` as a user does, from outside the checkout.
type labCLI struct {
	t         *testing.T
	dir, name string
}

func newLabCLI(t *testing.T, dir, name string) labCLI {
	l := labCLI{t, dir, labPrefix + name}
	labtest.Need(t, "NODEINIT_IMAGE")
	t.Cleanup(func() { l.ok("down") })
	return l
}

func (l labCLI) with(t *testing.T) labCLI { return labCLI{t, l.dir, l.name} }

func (l labCLI) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	l.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, labtest.Need(l.t, "NODEINIT_BIN"), append([]string{"lab", "--name", l.name}, args...)...)
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "NODEINIT_LAB_DIR="+l.dir)
	return cmd
}

func (l labCLI) try(args ...string) (output string, status int) {
	cmd := l.command(args...)
	combined, _ := cmd.CombinedOutput()
	return strings.TrimSpace(string(combined)), cmd.ProcessState.ExitCode()
}

func (l labCLI) ok(args ...string) string {
	l.t.Helper()
	output, status := l.try(args...)
	if status != 0 {
		l.t.Fatalf("lab %q exited with %d:\n%s", args, status, output)
	}
	return output
}

func (l labCLI) fails(wantStatus int, wantText string, args ...string) {
	l.t.Helper()
	if output, status := l.try(args...); status != wantStatus || !strings.Contains(output, wantText) {
		l.t.Errorf("lab %q exited with %d:\n%s\nwant %d and %q", args, status, output, wantStatus, wantText)
	}
}

func (l labCLI) sh(node, script string) string {
	l.t.Helper()
	return l.ok("exec", node, "--", "bash", "-ec", script)
}

// until waits for a script to succeed on a node.
func (l labCLI) until(node, script string) {
	l.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		output, status := l.try("exec", node, "--", "bash", "-ec", script)
		if status == 0 {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("on %s, `%s` still exits with %d:\n%s", node, script, status, output)
		}
	}
}

func (l labCLI) machine(number int) lab.MachineStatus {
	l.t.Helper()
	var status struct{ Machines []lab.MachineStatus }
	if err := json.Unmarshal([]byte(l.ok("status", "--json")), &status); err != nil {
		l.t.Fatal(err)
	}
	return status.Machines[number-1]
}

// answersScript succeeds if the host is there to refuse a connection.
func answersScript(host string) string {
	return fmt.Sprintf("LC_ALL=C timeout 0.5 bash -c ': </dev/tcp/%s/9' 2>&1 | grep -q refused", host)
}

func hasAddressScript(address string) string {
	return "ip -4 address show eth0 | grep -F " + address + "/"
}

// describeHost reads what a lab must not change.
func describeHost(t *testing.T) map[string]string {
	host := map[string]string{}
	for _, path := range []string{
		"self/mountinfo", "net/route", "net/if_inet6", "sys/kernel/hostname", "sys/kernel/panic", "sys/kernel/panic_on_oops",
		"sys/kernel/core_pattern", "sys/kernel/pid_max", "sys/vm/overcommit_memory", "sys/fs/inotify/max_user_instances", "sys/net/ipv4/ip_forward",
	} {
		content, _ := os.ReadFile("/proc/" + path)
		host[path] = string(content)
	}
	links, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	host["links"] = fmt.Sprint(links)
	return host
}

// findTraces lists, by kind, what there is of the labs under a folder.
func findTraces(t *testing.T, dir string, namespaces []string) map[string][]string {
	traces := map[string][]string{}
	search := func(kind, pattern string, matches func(path string) bool) {
		paths, err := filepath.Glob(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			if matches(path) {
				traces[kind] = append(traces[kind], path)
			}
		}
	}
	mentionsDir := func(path string) bool {
		content, _ := os.ReadFile(path)
		return strings.Contains(string(content), dir)
	}
	search("file", dir+"/*", func(string) bool { return true })
	search("process", "/proc/[0-9]*/cmdline", mentionsDir)
	search("loop device", "/sys/block/loop*/loop/backing_file", mentionsDir)
	search("namespace", "/proc/[0-9]*/task/*/ns/*", func(path string) bool {
		target, _ := os.Readlink(path)
		return slices.Contains(namespaces, target)
	})
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil || !strings.HasPrefix(entry.Name(), "nodeinit-lab-"+labPrefix) {
			return nil
		}
		traces["cgroup"] = append(traces["cgroup"], path)
		return fs.SkipDir
	})
	return traces
}

func expectNoTraces(t *testing.T, dir string, namespaces []string) {
	t.Helper()
	// The kernel frees a loop device, and init reaps an orphan, a moment later.
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		traces := findTraces(t, dir, namespaces)
		if len(traces) == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %v", traces)
		}
	}
}
