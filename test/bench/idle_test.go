//go:build bench && linux

package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	// afterglow is left out of the writes: a new cluster still records how it came about.
	afterglow = time.Minute
	// Memory rises and falls with each garbage collection, so it is read several times.
	memorySamples = 7
	samplePeriod  = 5 * time.Second
)

var (
	workerWrites       = figure{name: "workerIdleWrites", unit: "MB/day", atMost: 50}
	leaderDaemonMemory = figure{name: "daemonMemory.leader", unit: "MB", atMost: 30}
	workerDaemonMemory = figure{name: "daemonMemory.worker", unit: "MB", atMost: 30}
	leaderDaemonCPU    = figure{name: "daemonCPU.leader", unit: "% of a core", atMost: 1}
	workerDaemonCPU    = figure{name: "daemonCPU.worker", unit: "% of a core", atMost: 1}
)

// counters are what has added up on a machine.
type counters struct {
	written   float64
	daemonCPU time.Duration
}

func countersOf(s side, meters []meter) (all []counters) {
	for _, m := range meters {
		m.flush()
		c := counters{written: m.written()}
		if s == ours {
			c.daemonCPU = m.process(daemon).cpu
		}
		all = append(all, c)
	}
	return all
}

// sampled returns the medians of what each reading gives.
func sampled(readings ...func() process) []process {
	pss, anonymous := make([][]float64, len(readings)), make([][]float64, len(readings))
	for round := range memorySamples {
		if round > 0 {
			time.Sleep(samplePeriod)
		}
		for i, read := range readings {
			p := read()
			pss[i], anonymous[i] = append(pss[i], p.pss), append(anonymous[i], p.anonymous)
		}
	}
	medians := make([]process, len(readings))
	for i := range medians {
		medians[i] = process{pss: median(pss[i]), anonymous: median(anonymous[i])}
	}
	return medians
}

func TestIdle(t *testing.T) {
	for _, s := range []side{ours, peer} {
		t.Run(s.String(), func(t *testing.T) {
			f, _ := form(t, s)
			name, _ := f.addWorker()
			var meters []meter
			for _, machine := range append(slices.Clone(voters), name) {
				meters = append(meters, newMeter(t, f.Cluster, machine))
			}
			leader, worker := slices.Index(voters, f.leadingHolder(f.Cluster)), len(voters)
			term := f.EtcdStatus("n1", f.etcd()).RaftTerm

			settling := min(afterglow, *idle/2)
			time.Sleep(settling)
			before, began := countersOf(s, meters), time.Now()
			time.Sleep(*idle - settling)
			var readings []func() process
			for _, m := range meters {
				readings = append(readings, m.total)
			}
			if s == ours {
				readings = append(readings, func() process { return meters[leader].process(daemon) }, func() process { return meters[worker].process(daemon) })
			}
			memory := sampled(readings...)
			after, span := countersOf(s, meters), time.Since(began)

			perDay := func(i int) float64 {
				return (after[i].written - before[i].written) / megabyte * day.Seconds() / span.Seconds()
			}
			var voter process
			var voterWrites float64
			for i := range voters {
				voter, voterWrites = voter.plus(memory[i]), voterWrites+perDay(i)
			}
			count := float64(len(voters))
			record(t, controlPlaneMemory, s, voter.pss/count/megabyte)
			record(t, workerMemory, s, memory[worker].pss/megabyte)
			record(t, controlPlaneAnon, s, voter.anonymous/count/megabyte)
			record(t, workerAnon, s, memory[worker].anonymous/megabyte)
			record(t, idleWrites, s, voterWrites/count)
			record(t, idleElections, s, float64(f.EtcdStatus("n1", f.etcd()).RaftTerm-term))
			t.Logf("the leader runs:%s\nthe worker runs:%s", meters[leader].profile(), meters[worker].profile())
			if s == ours {
				share := func(i int) float64 {
					return 100 * (after[i].daemonCPU - before[i].daemonCPU).Seconds() / span.Seconds()
				}
				record(t, workerWrites, s, perDay(worker))
				record(t, leaderDaemonMemory, s, memory[len(meters)].anonymous/megabyte)
				record(t, workerDaemonMemory, s, memory[len(meters)+1].anonymous/megabyte)
				record(t, leaderDaemonCPU, s, share(leader))
				record(t, workerDaemonCPU, s, share(worker))
			}
			// A cluster that fell apart would be cheap.
			labtest.Must(t, f.api.nodesReady(t.Context(), len(meters)))
			labtest.Must(t, f.api.podsReady(t.Context()))
		})
	}
}
