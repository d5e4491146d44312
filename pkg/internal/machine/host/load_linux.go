package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// tick is the unit of the times in /proc, on every architecture that the image has.
const tick = 10 * time.Millisecond

// Load is what a machine uses. In a container /proc tells of the host, so there it is what the container's cgroup uses.
type Load struct {
	Cores int
	// Busy is the time that all cores together have worked.
	Busy time.Duration
	// MemoryUsed leaves out the caches that the kernel would give up.
	MemoryUsed, Memory int64
	Uptime             time.Duration
}

// MeasureLoad returns the machine's load now.
func MeasureLoad() (Load, error) { return system.measureLoad() }

// InContainer reports whether the hardware that /sys shows is another machine's.
func InContainer() bool { return system.inContainer() }

func (r root) inContainer() bool {
	_, err := os.Stat(r.path("run/systemd/container"))
	return err == nil
}

func (r root) measureLoad() (Load, error) {
	total, totalErr := r.memory("MemTotal")
	available, err := r.memory("MemAvailable")
	load := Load{Cores: runtime.NumCPU(), Memory: int64(total), MemoryUsed: int64(total - available), Uptime: r.uptime()}
	if err := errors.Join(totalErr, err); err != nil {
		return Load{}, err
	}
	if r.inContainer() {
		load.Busy, load.MemoryUsed = r.cgroupUse()
		return load, nil
	}
	load.Busy, err = r.busy()
	return load, err
}

func (r root) busy() (time.Duration, error) {
	line, _, _ := strings.Cut(r.read("proc/stat"), "\n")
	var user, nice, kernel, idle, waiting, irq, softIRQ int64
	if _, err := fmt.Sscanf(line, "cpu %d %d %d %d %d %d %d", &user, &nice, &kernel, &idle, &waiting, &irq, &softIRQ); err != nil {
		return 0, fmt.Errorf("read /proc/stat: %w", err)
	}
	return time.Duration(user+nice+kernel+irq+softIRQ) * tick, nil
}

// cgroupUse is zero for a controller that the container was not given.
func (r root) cgroupUse() (busy time.Duration, memory int64) {
	const dir = "sys/fs/cgroup/"
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64)
		return n
	}
	stat := func(file, key string) int64 { return number(r.after(dir+file, key)) }
	if r.detect().CgroupV1 {
		cached := stat("memory/memory.stat", "total_inactive_file") + stat("memory/memory.stat", "total_active_file")
		return time.Duration(number(r.read(dir + "cpuacct/cpuacct.usage"))), max(0, number(r.read(dir+"memory/memory.usage_in_bytes"))-cached)
	}
	cached := stat("memory.stat", "inactive_file") + stat("memory.stat", "active_file")
	return time.Duration(stat("cpu.stat", "usage_usec")) * time.Microsecond, max(0, number(r.read(dir+"memory.current"))-cached)
}

// uptime counts from the start of the first process, which in a container is long after the kernel's.
func (r root) uptime() time.Duration {
	const startTime = 19 // It counts from the field after the program's name, which may have spaces.
	seconds, _, _ := strings.Cut(r.read("proc/uptime"), " ")
	up, _ := time.ParseDuration(seconds + "s")
	stat := r.read("proc/1/stat")
	if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) > startTime {
		started, _ := strconv.ParseInt(fields[startTime], 10, 64)
		up -= time.Duration(started) * tick
	}
	return max(0, up)
}
