// Package setup does to the machine what the seed's cloud-init keys say. /etc and /run are new
// at each boot, so all of it is done at each boot, and doing it twice changes nothing.
package setup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
)

const (
	commandTimeout = time.Minute
	firstRetry     = 5 * time.Second
	lastRetry      = 10 * time.Minute
)

// system is the machine, or a folder that stands for it.
type system struct {
	root string
	run  func(ctx context.Context, args ...string) error
	done *ledger
}

var thisMachine = system{root: "/", run: runCommand}

func (s system) path(name string) string { return filepath.Join(s.root, name) }

func (s system) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

// put reports whether it changed the file.
func (s system) put(name string, content []byte, mode os.FileMode) (bool, error) {
	if old, err := os.ReadFile(s.path(name)); err == nil && bytes.Equal(old, content) {
		return false, nil
	}
	return true, state.WriteFile(s.path(name), content, mode)
}

func runCommand(ctx context.Context, args ...string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if output, err := cmd.CombinedOutput(); err != nil {
		// netplan warns first, and quotes its input last.
		lines := strings.Split(strings.TrimSpace(string(output)), "\n")
		first := slices.IndexFunc(lines, func(line string) bool { return line != "" && !strings.Contains(line, "WARNING") })
		return fmt.Errorf("%s: %w: %s", filepath.Base(args[0]), err, lines[max(first, 0)])
	}
	return nil
}

// Machine sets up all but the network.
type Machine struct {
	// Ledger is the path of the file that says what has been done. It must outlast a boot, as some files do.
	Ledger string
	Health *health.Reporter

	mu      sync.Mutex
	done    *ledger
	pending []step
	failing watch.Value[bool]
}

type step struct {
	what string
	do   func(context.Context) error
}

// Apply tries each step once, and undoes what the settings no longer have. The first call comes before
// anything that makes a TLS connection or starts a pod. Only a boot takes an authority away.
func (m *Machine) Apply(ctx context.Context, want hostconf.Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.done == nil {
		done, _, _ := m.file().Load() // Without it, what was taken out stays.
		m.done = &done
	}
	s := thisMachine
	s.done = m.done
	m.pending = []step{
		{"trust the seed's certificates", func(context.Context) error { return s.setTrust(want.Trust) }},
		{"set the time zone", func(context.Context) error { return s.setTimezone(want.Timezone) }},
		{"set the time servers", func(ctx context.Context) error { return s.setNTP(ctx, want.NTP) }},
		{"remove users", func(ctx context.Context) error { return s.removeUsers(ctx, want.Users) }},
		// Files may belong to users, and may configure SSH.
		{"make the seed's users", func(ctx context.Context) error { return s.addUsers(ctx, want.Users) }},
		{"write the seed's files", func(ctx context.Context) error { return s.writeFiles(ctx, want.Files) }},
		{"set up SSH", func(ctx context.Context) error { return s.admit(ctx, want) }},
	}
	m.try(ctx)
}

// Run tries again what failed.
func (m *Machine) Run(ctx context.Context) error {
	return watch.While(ctx, &m.failing, func(failing bool) bool { return failing }, func(failing context.Context) error {
		for pauses := watch.Backoff(firstRetry, lastRetry); watch.Wait(failing, pauses.Step()); {
			m.mu.Lock()
			m.try(ctx)
			m.mu.Unlock()
		}
		return nil
	})
}

func (m *Machine) file() state.File[ledger] { return state.File[ledger]{Path: m.Ledger, Format: 1} }

func (m *Machine) try(ctx context.Context) {
	var failed []step
	var errs []error
	for _, s := range m.pending {
		if err := s.do(ctx); err != nil {
			failed, errs = append(failed, s), append(errs, fmt.Errorf("cannot %s: %w", s.what, err))
		}
	}
	m.pending = failed
	m.failing.Set(len(failed) > 0)
	if err := m.file().Save(*m.done); err != nil {
		slog.Warn("cannot note what has been set up", "error", err)
	}
	m.Health.Set(failure(errors.Join(errs...)))
}

func failure(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.HostSetupFailed,
		Cause:  strings.ReplaceAll(err.Error(), "\n", "; "),
		Remedy: "It is tried again. If the seed is at fault, correct it and run `nodeinit apply`.",
	}
}
