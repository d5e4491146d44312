//go:build bench && linux

package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// Traffic is counted for a while, once the news of the newcomers has spread.
const (
	spreading = time.Minute
	counting  = 20 * time.Second
)

// growth is what a number of newcomers cost.
type growth struct {
	joining, leaderCPU time.Duration
	// traffic is in bytes a second for each node.
	traffic, leaderMemory float64
}

func (g growth) record(t *testing.T, name string) {
	record(t, figure{name: name + ".time", unit: "s"}, ours, g.joining.Seconds())
	record(t, figure{name: name + ".leaderCPU", unit: "s"}, ours, g.leaderCPU.Seconds())
	record(t, figure{name: name + ".traffic", unit: "kB/s a node"}, ours, g.traffic/1000)
	record(t, figure{name: name + ".leaderMemory", unit: "MB"}, ours, g.leaderMemory/megabyte)
}

// shield gives a voter the CPU share of a hundred machines. It would have processors of its own,
// and with an equal share of the host's, its etcd misses every heartbeat.
func shield(t *testing.T, voter meter) {
	file, weight := voter.root+"/sys/fs/cgroup/cpu.weight", "10000"
	if _, err := os.Stat(file); err != nil {
		file, weight = voter.root+"/sys/fs/cgroup/cpu/cpu.shares", "102400"
	}
	labtest.Must(t, os.WriteFile(file, []byte(weight), 0))
}

func TestGrowthByRealDaemons(t *testing.T) {
	overlay := t.TempDir()
	c := labtest.Up(t, "3", labtest.Overlay(overlay), withoutAddons)
	c.Timeout = 4 * time.Minute
	leader := newMeter(t, c, c.Holder())
	for _, voter := range c.Nodes() {
		shield(t, newMeter(t, c, voter))
	}
	// A daemon starts no kubelet until containerd answers. The voters have booted without this.
	dropIn := filepath.Join(overlay, "usr/lib/systemd/system/containerd.service.d")
	labtest.Must(t, os.MkdirAll(dropIn, 0o755))
	labtest.Must(t, os.WriteFile(filepath.Join(dropIn, "idle.conf"), []byte("[Service]\nExecStart=\nExecStart=/usr/bin/sleep infinity\n"), 0o644))

	for _, count := range []int{10, 100} {
		// They boot unplugged, since booting them all on one host takes time in proportion to their number.
		names := c.Add(strconv.Itoa(count), labtest.LeaveOff(), labtest.Set("role=worker"), labtest.DiskSize(512<<20))
		c.Cut(names...)
		var meters []meter
		for _, name := range names {
			c.On(lab.SameAddress, name)
			meters = append(meters, newMeter(t, c, name))
		}
		for _, name := range names {
			c.WaitExec(name, "systemctl is-active nodeinit")
		}
		settleDisks()

		var g growth
		began, before := time.Now(), leader.process(daemon).cpu
		c.Heal(names...)
		for _, m := range meters {
			_, err := poll(t.Context(), "a newcomer has its certificates", func() error {
				if time.Since(began) > c.Timeout {
					t.Fatalf("%d daemons have not joined within %s", count, c.Timeout)
				}
				_, err := os.Stat(m.root + "/var/lib/nodeinit/node/credentials.json")
				return err
			})
			labtest.Must(t, err)
		}
		g.joining, g.leaderCPU = time.Since(began), leader.process(daemon).cpu-before

		time.Sleep(spreading)
		var memory []float64
		for _, m := range meters {
			g.traffic -= m.traffic()
		}
		time.Sleep(counting)
		for _, m := range meters {
			g.traffic += m.traffic()
		}
		for _, m := range meters {
			memory = append(memory, m.process(daemon).anonymous)
		}
		g.traffic, g.leaderMemory = g.traffic/float64(count)/counting.Seconds(), leader.process(daemon).anonymous
		name := fmt.Sprint("daemons", count)
		g.record(t, name)
		record(t, figure{name: name + ".memory", unit: "MB a node"}, ours, median(memory)/megabyte)
		c.Off(names...)
	}
}

// phase is a line that pkg/internal/lab/crowd prints.
type phase struct{ Seconds, Bytes float64 }

func TestGrowthInSimulation(t *testing.T) {
	crowd := labtest.Need(t, "NODEINIT_CROWD")
	c := labtest.Up(t, "3", withoutAddons)
	c.Timeout = 10 * time.Minute
	leader := newMeter(t, c, c.Holder())
	for _, count := range []int{10, 100, 1000} {
		var joined, counted phase
		var g growth
		before := leader.process(daemon).cpu
		log := c.Background(crowd, "-seed", ".", "-nodes", strconv.Itoa(count), "-counting", counting.String())
		await := func(what string, into ...*phase) {
			c.Eventually(what, func() error {
				file, err := os.Open(log)
				labtest.Must(t, err)
				defer file.Close()
				for lines, i := json.NewDecoder(file), 0; i < len(into) && err == nil; i++ {
					err = lines.Decode(into[i])
				}
				if err != nil && !errors.Is(err, io.EOF) {
					t.Fatalf("the simulation says: %s", leader.read(log))
				}
				return err
			})
		}
		await("all have joined", &joined)
		g.joining, g.leaderCPU = time.Duration(joined.Seconds*float64(time.Second)), leader.process(daemon).cpu-before
		// The first seconds still have the rest of the joining.
		time.Sleep(counting / 4)
		before = leader.process(daemon).cpu
		time.Sleep(counting / 2)
		g.leaderMemory = leader.process(daemon).anonymous
		idling := leader.process(daemon).cpu - before
		await("their traffic is counted", &joined, &counted)
		g.traffic = counted.Bytes / counted.Seconds / float64(count)
		name := fmt.Sprint("simulated", count)
		g.record(t, name)
		record(t, figure{name: name + ".joinCPU", unit: "ms a node"}, ours, g.leaderCPU.Seconds()*1000/float64(count))
		record(t, figure{name: name + ".idleCPU", unit: "ms/s a node"}, ours, 1000*idling.Seconds()/(counting/2).Seconds()/float64(count))
	}
}
