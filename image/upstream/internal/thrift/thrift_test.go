package thrift

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func TestHeadroomFollowsTheLoad(t *testing.T) {
	for _, c := range []struct {
		headroom int
		lasted   time.Duration
		want     int
	}{
		{100, 2 * time.Minute, 10}, {100, 20 * time.Second, 50}, {40, 10 * time.Second, 40},
		{10, 5 * time.Second, 20}, {10, 100 * time.Millisecond, 100}, {10, 0, 100},
	} {
		if got := nextHeadroom(c.headroom, c.lasted); got != c.want {
			t.Errorf("%d lasted %s: got %d, want %d", c.headroom, c.lasted, got, c.want)
		}
	}
}

func TestABusyProgramGetsItsHeadroomBack(t *testing.T) {
	debug.SetGCPercent(leastHeadroom)
	adjustAfterCollection(leastHeadroom)
	setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	for began := time.Now(); time.Since(began) < 30*time.Second; runtime.GC() {
		if metrics.Read(setting); setting[0].Value.Uint64() == mostHeadroom {
			return
		}
	}
	t.Errorf("GOGC is still %d", setting[0].Value.Uint64())
}
