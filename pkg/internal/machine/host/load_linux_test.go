package host

import (
	"maps"
	"runtime"
	"testing"
	"time"
)

func TestLoadOfAMachineAndOfAContainer(t *testing.T) {
	proc := files{
		"proc/meminfo": "MemTotal:  4096 kB\nMemFree:  100 kB\nMemAvailable:  3072 kB\n",
		"proc/stat":    "cpu  100 20 30 9000 700 4 6 0 0 0\ncpu0 1 2 3 4 5 6 7 0 0 0\n",
		"proc/uptime":  "1000.50 1800.00\n",
		"proc/1/stat":  "1 (an (odd) name) S 0 1 1 0 -1 4194560 9 8 7 6 5 4 3 2 20 0 1 0 40050 22000000 3000\n",
	}
	for name, c := range map[string]struct {
		more files
		busy time.Duration
		used int64
	}{
		"machine": {files{"sys/fs/cgroup/cgroup.controllers": "cpu", "sys/fs/cgroup/cpu.stat": "usage_usec 5"}, 1600 * time.Millisecond, 1 << 20},
		"cgroup 2": {files{
			"run/systemd/container": "lab", "sys/fs/cgroup/cgroup.controllers": "cpu", "sys/fs/cgroup/cpu.stat": "usage_usec 7000\nuser_usec 1\n",
			"sys/fs/cgroup/memory.current": "900\n", "sys/fs/cgroup/memory.stat": "anon 1\ninactive_file 200\nactive_file 100\n",
		}, 7 * time.Millisecond, 600},
		"cgroup 1": {files{
			"run/systemd/container": "lab", "sys/fs/cgroup/cpuacct/cpuacct.usage": "9000000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "900\n",
			"sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 300\ntotal_active_file 100\n",
		}, 9 * time.Millisecond, 500},
	} {
		maps.Copy(c.more, proc)
		got, err := rootWith(t, c.more).measureLoad()
		want := Load{Cores: runtime.NumCPU(), Busy: c.busy, MemoryUsed: c.used, Memory: 4 << 20, Uptime: 10 * time.Minute}
		if got != want || err != nil {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, err, want)
		}
	}
}
