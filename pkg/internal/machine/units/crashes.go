package units

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

// A unit is in a crash loop after crashLimit exits with no calm between them.
const (
	crashLimit = 3
	calm       = 30 * time.Second
)

// CrashLoop is a unit that systemd starts again and again.
type CrashLoop struct {
	Unit      Name
	LastWords string
}

func (c *CrashLoop) Error() string { return fmt.Sprintf("%s keeps exiting: %s", c.Unit, c.LastWords) }

// Condition words an error of this package for the status; nil is no condition.
func Condition(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	remedy := "It is tried again. If this lasts, reboot the machine."
	if loop, ok := errors.AsType[*CrashLoop](err); ok {
		remedy = fmt.Sprintf("It is restarted until it runs. See why with `nodeinit logs NODE %s`.", loop.Unit)
	}
	return health.Condition{Code: health.UnitFailing, Cause: err.Error(), Remedy: remedy}
}

// crashLog follows systemd's count of a unit's automatic restarts.
type crashLog struct {
	restarts  uint32
	streak    uint32
	lastCrash time.Time
	lastWords string
}

// observe takes the current count and reports whether the unit is in a crash loop.
func (l *crashLog) observe(now time.Time, restarts uint32) bool {
	switch {
	case restarts > l.restarts:
		l.streak += restarts - l.restarts
		l.lastCrash = now
	case restarts < l.restarts || now.Sub(l.lastCrash) > calm:
		l.streak, l.lastWords = 0, ""
	}
	l.restarts = restarts
	return l.streak >= crashLimit
}

func (m *Manager) checkCrashes(ctx context.Context, bus *dbus.Conn, name Name) error {
	property, err := bus.GetServicePropertyContext(ctx, name.service(), "NRestarts")
	if err != nil {
		return fmt.Errorf("ask systemd about %s: %w", name, err)
	}
	restarts, _ := property.Value.Value().(uint32)

	m.mu.Lock()
	log, known := m.crashes[name]
	if !known {
		// Restarts from before this daemon started may be long past.
		log = &crashLog{restarts: restarts}
		m.setCrashes(name, log)
	}
	m.mu.Unlock()

	// Each unit has one owner, so its log needs no lock.
	if !log.observe(time.Now(), restarts) {
		return nil
	}
	if log.lastWords == "" {
		log.lastWords = m.LastWords(ctx, name)
	}
	return &CrashLoop{Unit: name, LastWords: log.lastWords}
}

// LastWords returns the line of a unit's journal that most likely says why it ended.
func (m *Manager) LastWords(ctx context.Context, name Name) string {
	journal, _ := exec.CommandContext(ctx, "journalctl", "--boot", "--lines=200", "--output=cat", "_SYSTEMD_UNIT="+name.service()).Output()
	// Redacting comes first, or cutting the line short could leave the start of a secret.
	return lastWords(m.Redactor.Text(string(journal)))
}

// Exits returns systemd's count of a unit's automatic restarts, and whether it should run and does not.
func (m *Manager) Exits(ctx context.Context, name Name) (count uint32, down bool, _ error) {
	if !m.Configured(name) {
		return 0, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, err := m.connect()
	if err != nil {
		return 0, false, err
	}
	properties, err := bus.GetAllPropertiesContext(ctx, name.service())
	count, _ = properties["NRestarts"].(uint32)
	return count, properties["SubState"] != "running", err
}

// StartedAt returns when a unit's process last started.
func (m *Manager) StartedAt(ctx context.Context, name Name) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	bus, err := m.connect()
	if err != nil {
		return time.Time{}, err
	}
	property, err := bus.GetServicePropertyContext(ctx, name.service(), "ExecMainStartTimestamp")
	if err != nil {
		return time.Time{}, err
	}
	microseconds, _ := property.Value.Value().(uint64)
	return time.UnixMicro(int64(microseconds)), nil
}

// Try names the units whose flags are on trial.
func (m *Manager) Try(names []Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tried = names
}

// OnTrial tells the owner of a unit that runs on demand to start it now, or a flag that it refuses would pass.
func (m *Manager) OnTrial(name Name) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.tried, name)
}

func (m *Manager) forgetCrashes(name Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setCrashes(name, &crashLog{})
}

func (m *Manager) setCrashes(name Name, log *crashLog) {
	if m.crashes == nil {
		m.crashes = map[Name]*crashLog{}
	}
	m.crashes[name] = log
}

var fatalLine = regexp.MustCompile(`^(panic: |fatal error: |Error: |nodeinit: |flanneld: |containerd: |[EF]\d{4} )|"level":"(fatal|panic)"`)

// lastWords picks from a unit's journal the line that most likely says why it ended.
func lastWords(journal string) string {
	const longest = 300
	lines := strings.Split(strings.TrimSpace(journal), "\n")
	words := lines[len(lines)-1]
	for _, line := range slices.Backward(lines) {
		if fatalLine.MatchString(line) {
			words = line
			break
		}
	}
	if words == "" {
		return "it left no message"
	}
	return strings.ToValidUTF8(words[:min(len(words), longest)], "")
}
