package units

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"

	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
)

const (
	// appliedFile holds the digest of the spec that the unit was last started with.
	// It outlives the daemon, which is why a restarted daemon restarts nothing.
	appliedFile = "applied"
	callTimeout = 30 * time.Second
)

// Manager talks to systemd. The zero Manager is ready for use.
type Manager struct {
	// Extra returns flags that come after a spec's own, and so win, and the content of files that those name. It is set before the first call.
	Extra func(Name) (args []string, inputs []byte)
	// Redactor takes secrets out of a unit's last words. It is set before the first call too.
	Redactor redact.Redactor

	mu      sync.Mutex
	bus     *dbus.Conn
	crashes map[Name]*crashLog
	tried   []Name
}

// Ensure makes a unit run as specified, restarting it only if the spec changed.
// It does not wait for the program, but returns a *CrashLoop if it keeps exiting.
func (m *Manager) Ensure(ctx context.Context, spec Spec) error {
	name := spec.Name
	spec = m.complete(spec)
	for _, file := range append([]File{{Name: argsFile, Content: environment(slices.Concat(spec.LiveArgs, spec.Args))}}, spec.Files...) {
		if err := state.WriteFile(name.Path(file.Name), file.Content, 0o600); err != nil {
			return fmt.Errorf("configure %s: %w", name, err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, active, err := m.inspect(ctx, name)
	if err != nil {
		return err
	}
	applied, _ := os.ReadFile(name.Path(appliedFile))
	if active && bytes.Equal(applied, spec.Digest()) {
		return m.checkCrashes(ctx, bus, name)
	}
	// The daemon outlasts the units at a shutdown, for the pods' sake.
	if system, err := bus.SystemStateContext(ctx); err == nil && system.Value.Value() == "stopping" {
		return nil
	}
	slog.Info("starting", "unit", name)
	m.forgetCrashes(name)
	if _, err := bus.RestartUnitContext(ctx, name.service(), "replace", nil); err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	return state.WriteFile(name.Path(appliedFile), spec.Digest(), 0o600)
}

// Keep is Ensure for a unit that is wanted, and Stop for one that is not.
func (m *Manager) Keep(ctx context.Context, spec Spec, wanted bool) error {
	if !wanted {
		return m.Stop(ctx, spec.Name)
	}
	return m.Ensure(ctx, spec)
}

// SetCPUWeight sets a unit's share of a busy CPU, for the rest of this boot. The default is 100.
func (m *Manager) SetCPUWeight(ctx context.Context, name Name, weight uint64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, err := m.connect()
	if err == nil {
		err = bus.SetUnitPropertiesContext(ctx, name.service(), true, dbus.Property{Name: "CPUWeight", Value: godbus.MakeVariant(weight)})
	}
	return err
}

// Configured reports whether the unit was started in this boot and not stopped since.
func (m *Manager) Configured(name Name) bool {
	_, err := os.Stat(name.Path(appliedFile))
	return err == nil
}

// Stop stops units in turn, waits until each has ended, and removes its files.
func (m *Manager) Stop(ctx context.Context, names ...Name) error {
	for _, name := range names {
		if _, err := os.Stat(name.Path("")); err != nil {
			continue
		}
		if err := m.stop(ctx, name); err != nil {
			return fmt.Errorf("stop %s: %w", name, err)
		}
	}
	return nil
}

func (m *Manager) stop(ctx context.Context, name Name) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, err := m.connect()
	if err != nil {
		return err
	}
	slog.Info("stopping", "unit", name)
	done := make(chan string, 1)
	if _, err := bus.StopUnitContext(ctx, name.service(), "replace", done); err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return errors.New(result)
		}
		return os.RemoveAll(name.Path(""))
	case <-ctx.Done():
		return ctx.Err()
	}
}

// inspect reports whether systemd has the unit in hand, if only to restart it.
func (m *Manager) inspect(ctx context.Context, name Name) (bus *dbus.Conn, active bool, err error) {
	if bus, err = m.connect(); err != nil {
		return nil, false, err
	}
	found, err := bus.ListUnitsByNamesContext(ctx, []string{name.service()})
	if err != nil || len(found) != 1 {
		return nil, false, fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	idle := found[0].ActiveState == "inactive" || found[0].ActiveState == "failed"
	return bus, !idle || found[0].JobId != 0, nil
}

func (m *Manager) connect() (*dbus.Conn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bus != nil && m.bus.Connected() {
		return m.bus, nil
	}
	if m.bus != nil {
		m.bus.Close()
	}
	// The connection lives as long as its context, and must outlive any one call.
	bus, err := dbus.NewSystemConnectionContext(context.Background())
	if m.bus = bus; err != nil {
		return nil, fmt.Errorf("connect to systemd: %w", err)
	}
	return bus, nil
}

// Start starts a unit that takes no configuration from the daemon.
func (m *Manager) Start(ctx context.Context, name Name) error {
	return m.start(ctx, name.service(), "replace")
}

// PowerOff has systemd stop everything in order and switch the machine off.
func (m *Manager) PowerOff(ctx context.Context) error {
	slog.Info("shutting down")
	return m.start(ctx, "poweroff.target", "replace-irreversibly")
}

// Reboot has systemd stop everything in order and start the machine again.
func (m *Manager) Reboot(ctx context.Context) error {
	slog.Info("rebooting")
	return m.start(ctx, "reboot.target", "replace-irreversibly")
}

func (m *Manager) start(ctx context.Context, unit, mode string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, err := m.connect()
	if err == nil {
		_, err = bus.StartUnitContext(ctx, unit, mode, nil)
	}
	return err
}

// complete adds the seed's flags.
func (m *Manager) complete(spec Spec) Spec {
	var extra []string
	if m.Extra != nil {
		extra, spec.inputs = m.Extra(spec.Name)
	}
	spec.Args = slices.Concat(spec.Args, extra, spec.LastArgs)
	return spec
}

// RunsAs reports whether the unit was started with this Spec, so that Ensure would not restart it.
func (m *Manager) RunsAs(spec Spec) bool {
	applied, _ := os.ReadFile(spec.Name.Path(appliedFile))
	return bytes.Equal(applied, m.complete(spec).Digest())
}
