// Package thrift makes a program that is idle give back memory. By default Go lets a heap
// grow to twice what is in use, however slowly garbage comes. A fixed lower
// setting would cost throughput, so this one follows the load.
package thrift

import (
	"os"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	// The headroom is GOGC. Under load it is Go's default.
	leastHeadroom = 10
	mostHeadroom  = 100
	// period is the time between two collections that is aimed for.
	period = 10 * time.Second
)

// nextHeadroom returns the headroom that would have lasted one period.
func nextHeadroom(headroom int, lasted time.Duration) int {
	return int(min(max(time.Duration(headroom)*period/max(lasted, 1), leastHeadroom), mostHeadroom))
}

// Start does nothing if GOGC is set.
func Start() {
	if os.Getenv("GOGC") == "" {
		adjustAfterCollection(mostHeadroom)
	}
}

func adjustAfterCollection(headroom int) {
	// A pointer, since the runtime keeps smaller things together and may never free them.
	runtime.AddCleanup(new(*byte), func(since time.Time) {
		next := nextHeadroom(headroom, time.Since(since))
		if next != headroom {
			debug.SetGCPercent(next)
		}
		adjustAfterCollection(next)
	}, time.Now())
}
