// Package unitstest stands in for systemd in the unit tests of control loops.
package unitstest

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// Manager keeps what a units.Manager would run. The zero Manager runs nothing.
type Manager struct {
	mu       sync.Mutex
	running  map[units.Name]units.Spec
	crashing units.CrashLoop
	events   []string
}

// Ensure starts a unit, or restarts it if its Spec needs that.
func (m *Manager) Ensure(_ context.Context, spec units.Spec) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.running == nil {
		m.running = map[units.Name]units.Spec{}
	}
	if before, runs := m.running[spec.Name]; !runs {
		m.events = append(m.events, "+"+string(spec.Name))
	} else if !bytes.Equal(before.Digest(), spec.Digest()) {
		m.events = append(m.events, "~"+string(spec.Name))
	}
	m.running[spec.Name] = spec
	if spec.Name == m.crashing.Unit {
		return new(m.crashing)
	}
	return nil
}

// Keep is Ensure or Stop.
func (m *Manager) Keep(ctx context.Context, spec units.Spec, wanted bool) error {
	if wanted {
		return m.Ensure(ctx, spec)
	}
	return m.Stop(ctx, spec.Name)
}

// Stop stops those of the units that run.
func (m *Manager) Stop(_ context.Context, names ...units.Name) error {
	for _, name := range names {
		if m.Configured(name) {
			m.Note("-" + string(name))
		}
		m.mu.Lock()
		delete(m.running, name)
		m.mu.Unlock()
	}
	return nil
}

// RunsAs reports whether Ensure would leave a unit alone.
func (m *Manager) RunsAs(spec units.Spec) bool {
	return bytes.Equal(m.Spec(spec.Name).Digest(), spec.Digest())
}

// OnTrial is false of every unit.
func (*Manager) OnTrial(units.Name) bool { return false }

// Configured reports whether a unit runs.
func (m *Manager) Configured(name units.Name) bool { return m.Spec(name).Name != "" }

// SetCPUWeight is an event.
func (m *Manager) SetCPUWeight(_ context.Context, name units.Name, _ uint64) error {
	m.Note("weight:" + string(name))
	return nil
}

// Reboot is an event.
func (m *Manager) Reboot(context.Context) error {
	m.Note("reboot")
	return nil
}

// Spec returns how a unit runs, if it does.
func (m *Manager) Spec(name units.Name) units.Spec {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.running[name]
}

// Crash has a unit keep exiting with these last words.
func (m *Manager) Crash(name units.Name, lastWords string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.crashing = units.CrashLoop{Unit: name, LastWords: lastWords}
}

// Note adds an event of the test's own, to show its place among the others.
func (m *Manager) Note(event string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.events = append(m.events, event)
}

// Events returns what has happened since the last call: "+" for a start, "~" for a restart, and "-" for a stop. Repeats count once.
func (m *Manager) Events() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	events := m.events
	m.events = nil
	return strings.Join(slices.Compact(events), " ")
}
