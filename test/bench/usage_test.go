//go:build bench && linux

package bench

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const daemon = "nodeinit run"

// meter reads a container machine's usage from the host, so that measuring runs nothing on it.
type meter struct {
	t    *testing.T
	root string
}

func newMeter(t *testing.T, c *labtest.Cluster, machine string) meter {
	own := c.Exec(machine, "readlink", "/proc/1/ns/mnt")
	dirs, err := filepath.Glob("/proc/[0-9]*")
	labtest.Must(t, err)
	for _, dir := range dirs {
		namespace, _ := os.Readlink(dir + "/ns/mnt")
		if name, _ := os.ReadFile(dir + "/comm"); namespace == own && string(name) == "systemd\n" {
			return meter{t, dir + "/root"}
		}
	}
	t.Fatalf("the host has no process that is the systemd of %s", machine)
	return meter{}
}

// process is one process, or the sum of several. Sizes are in bytes.
type process struct {
	name           string
	pss, anonymous float64
	cpu            time.Duration
}

func (p process) plus(other process) process {
	return process{p.name, p.pss + other.pss, p.anonymous + other.anonymous, p.cpu + other.cpu}
}

// numberAfter returns the field that comes so many places after a label.
func (m meter) numberAfter(text, label string, places int) float64 {
	_, rest, _ := strings.Cut(text, label)
	fields := strings.Fields(rest)
	if len(fields) < places {
		m.t.Fatalf("%q has no field %d after %q", text, places, label)
	}
	value, err := strconv.ParseFloat(fields[places-1], 64)
	labtest.Must(m.t, err)
	return value
}

func (m meter) read(path string) string {
	content, err := os.ReadFile(path)
	labtest.Must(m.t, err)
	return string(content)
}

// processes returns all of the machine's, those in pods too, summed by name and the largest first.
func (m meter) processes() (all []process) {
	const tick = 10 * time.Millisecond
	dirs, err := filepath.Glob(m.root + "/proc/[0-9]*")
	labtest.Must(m.t, err)
	for _, dir := range dirs {
		command, _ := os.ReadFile(dir + "/cmdline")
		stat, _ := os.ReadFile(dir + "/stat")
		memory, _ := os.ReadFile(dir + "/smaps_rollup")
		if len(command) == 0 || len(stat) == 0 || len(memory) == 0 {
			continue // It has ended meanwhile.
		}
		args := strings.Split(string(command), "\x00")
		p := process{
			name: filepath.Base(args[0]), pss: m.numberAfter(string(memory), "Pss:", 1) * 1024, anonymous: m.numberAfter(string(memory), "Pss_Anon:", 1) * 1024,
			cpu: time.Duration(m.numberAfter(string(stat), ") ", 12)+m.numberAfter(string(stat), ") ", 13)) * tick,
		}
		if p.name == "nodeinit" {
			p.name += " " + args[1]
		}
		if i := slices.IndexFunc(all, func(known process) bool { return known.name == p.name }); i >= 0 {
			all[i] = all[i].plus(p)
		} else {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b process) int { return cmp.Compare(b.pss, a.pss) })
	return all
}

func (m meter) process(name string) process {
	for _, p := range m.processes() {
		if p.name == name {
			return p
		}
	}
	m.t.Fatalf("the machine does not run %s", name)
	return process{}
}

func (m meter) total() (sum process) {
	for _, p := range m.processes() {
		sum = sum.plus(p)
	}
	return sum
}

func (m meter) profile() string {
	var text strings.Builder
	for _, p := range m.processes() {
		fmt.Fprintf(&text, "\n%28s %6.1f MB, %6.1f anonymous, %6.1f s of CPU", p.name, p.pss/megabyte, p.anonymous/megabyte, p.cpu.Seconds())
	}
	return text.String()
}

// written counts the bytes that reached the block device under /var, the file system's own among them.
func (m meter) written() float64 {
	var stat unix.Stat_t
	labtest.Must(m.t, unix.Stat(m.root+"/var", &stat))
	counters := m.read(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	return m.numberAfter(counters, "", 7) * 512
}

// flush writes out what the machine has left in the page cache.
func (m meter) flush() {
	dir, err := os.Open(m.root + "/var")
	labtest.Must(m.t, err)
	defer dir.Close()
	labtest.Must(m.t, unix.Syncfs(int(dir.Fd())))
}

// traffic counts the bytes sent and received.
func (m meter) traffic() float64 {
	links := m.read(m.root + "/proc/1/net/dev")
	return m.numberAfter(links, " eth0:", 1) + m.numberAfter(links, " eth0:", 9)
}
