package vitals

import (
	"math"
	"testing"
	"time"
)

func TestAYoungHistoryHasEveryReading(t *testing.T) {
	var h history
	for i := range 30 {
		h.add(point{at: time.Duration(i) * samplePeriod, readings: 1, cpu: float64(i) / 100})
	}
	samples := h.samples(295 * time.Second)
	if len(samples) != 30 || samples[0].Age != 295*time.Second || samples[29].Age != 5*time.Second || samples[7].CPU != 0.07 {
		t.Errorf("got %+v", samples)
	}
}

func TestAnOldHistoryHasADayOfMeans(t *testing.T) {
	var h history
	var now time.Duration
	for i := range 3 * int(longestAge/samplePeriod) {
		now = time.Duration(i) * samplePeriod
		h.add(point{at: now, readings: 1, cpu: float64(i % 2), memory: now.Hours() / 100})
		if len(h.points) > mostSamples {
			t.Fatalf("after %s there are %d points", now, len(h.points))
		}
	}
	samples := h.samples(now)
	if oldest := samples[0].Age; len(samples) < mostSamples/2 || oldest > longestAge || oldest < longestAge-10*time.Minute {
		t.Errorf("%d samples reach back %s", len(samples), oldest)
	}
	if last := samples[len(samples)-1]; last.Age != 0 || last.CPU != 1 {
		t.Errorf("the last sample is not the latest reading: %+v", last)
	}
	for i, s := range samples[:len(samples)-2] {
		gap := s.Age - samples[i+1].Age
		if s.CPU != 0.5 || math.Abs(s.Memory-(now-s.Age).Hours()/100) > 1e-4 || gap <= 0 || gap > 6*time.Minute {
			t.Fatalf("sample %d is %+v, %s before the next", i, s, gap)
		}
	}
}
