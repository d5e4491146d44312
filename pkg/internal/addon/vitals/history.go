// Package vitals keeps a day of each node's load for the dashboard's plots. It is in memory, so it costs the disk no write.
package vitals

import (
	"math"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const (
	samplePeriod = 10 * time.Second
	longestAge   = 24 * time.Hour
	mostSamples  = 300
)

// point is the mean of some readings. Its time counts from the daemon's start.
type point struct {
	at                         time.Duration
	readings                   int
	cpu, memory, disk, celsius float64
}

func (p point) merge(q point) point {
	share := float64(q.readings) / float64(p.readings+q.readings)
	mean := func(a, b float64) float64 { return a + (b-a)*share }
	return point{
		at: p.at + time.Duration(float64(q.at-p.at)*share), readings: p.readings + q.readings,
		cpu: mean(p.cpu, q.cpu), memory: mean(p.memory, q.memory), disk: mean(p.disk, q.disk), celsius: mean(p.celsius, q.celsius),
	}
}

// history has evenly spaced points, and doubles their spacing whenever they are too many.
type history struct {
	// points has the oldest first. The last is never merged, so that it tells of now.
	points    []point
	doublings int
}

func (h *history) add(p point) {
	h.points = slices.DeleteFunc(h.points, func(old point) bool { return p.at-old.at > longestAge })
	if h.regroup(); len(h.points) >= mostSamples {
		h.doublings++
		h.regroup()
	}
	h.points = append(h.points, p)
}

// regroup merges the points that lie in the same step.
func (h *history) regroup() {
	step, merged := samplePeriod<<h.doublings, h.points[:0]
	for _, p := range h.points {
		if last := len(merged) - 1; last >= 0 && merged[last].at/step == p.at/step {
			merged[last] = merged[last].merge(p)
		} else {
			merged = append(merged, p)
		}
	}
	h.points = merged
}

// samples are rounded, which halves the answer that a dashboard gets from each of many nodes.
func (h *history) samples(now time.Duration) []api.Sample {
	round := func(value float64) float64 { return math.Round(value*1e4) / 1e4 }
	samples := make([]api.Sample, 0, len(h.points))
	for _, p := range h.points {
		if age := now - p.at; age <= longestAge {
			samples = append(samples, api.Sample{Age: age, CPU: round(p.cpu), Memory: round(p.memory), Disk: round(p.disk), Celsius: round(p.celsius)})
		}
	}
	return samples
}
