// Package gctune makes a program that is idle give back memory. By default Go lets a heap
// grow to twice what is in use, however slowly garbage comes. A fixed lower
// setting would cost throughput, so this one follows the load.
package gctune

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The headroom is GOGC. Under load it is Go's default.
	leastHeadroom = 10
	mostHeadroom  = 100
	// leastPeriod is the time between two cheap collections that is aimed for.
	leastPeriod = 10 * time.Second
	// periodPerCost keeps collections to a twentieth of a core. A slow machine can take
	// longer than leastPeriod for one, and would pass for idle while it does nothing else.
	periodPerCost = 20
)

// nextHeadroom returns the headroom that would have lasted one period.
func nextHeadroom(headroom int, lasted, cost time.Duration) int {
	period := max(leastPeriod, periodPerCost*cost)
	return int(min(max(time.Duration(headroom)*period/max(lasted, 1), leastHeadroom), mostHeadroom))
}

// Start does nothing if GOGC is set.
func Start() {
	if os.Getenv("GOGC") == "" {
		adjustAfterCollection(mostHeadroom)
	}
}

func adjustAfterCollection(headroom int) {
	costBefore := costSoFar()
	// A pointer, since the runtime keeps smaller things together and may never free them.
	runtime.AddCleanup(new(*byte), func(since time.Time) {
		next := nextHeadroom(headroom, time.Since(since), costSoFar()-costBefore)
		if next != headroom {
			debug.SetGCPercent(next)
		}
		adjustAfterCollection(next)
	}, time.Now())
}

// costSoFar includes the time that collections waited for a CPU, so it is high on a crowded machine too.
func costSoFar() time.Duration {
	sample := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}}
	metrics.Read(sample)
	return time.Duration(sample[0].Value.Float64() * float64(time.Second))
}
