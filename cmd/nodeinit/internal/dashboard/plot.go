package dashboard

import (
	"fmt"
	"math"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// A plot is drawn in these units, and stretched to its place.
const (
	plotWidth  = 300
	plotHeight = 50
)

// plot is one measure of one machine over time.
type plot struct {
	Label string
	// Now is empty unless the machine answers. Detail is what a share is of.
	Now, Peak, Detail string
	// Path is empty without a measurement.
	Path string
	// Span is how far back it goes, and Top what its upper edge stands for.
	Span, Top string
	High      bool
}

// plotsOf keeps the peaks where it has to drop samples.
func plotsOf(vitals answer[api.Vitals], points int) []plot {
	v := vitals.Value
	percent := func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }
	var plots []plot
	for _, measure := range []struct {
		label, detail string
		share         func(api.Sample) float64
		word          func(float64) string
		high          float64
	}{
		{"CPU", count(v.Cores, "core"), func(s api.Sample) float64 { return s.CPU }, percent, 0.9},
		{"Memory", size(v.MemoryBytes), func(s api.Sample) float64 { return s.Memory }, percent, 0.9},
		{"Disk", size(v.DiskBytes), func(s api.Sample) float64 { return s.Disk }, percent, 0.85},
		{"Temperature", "", func(s api.Sample) float64 { return s.Celsius / 100 }, func(share float64) string { return fmt.Sprintf("%.0f °C", 100*share) }, 0.8},
	} {
		p, peak := plot{Label: measure.label, Top: measure.word(1)}, 0.0
		for _, sample := range v.Samples {
			peak = max(peak, measure.share(sample))
		}
		if len(v.Samples) > 0 && (peak > 0 || measure.detail != "") {
			p.Path, p.Peak, p.Detail, p.Span = pathOf(v.Samples, measure.share, points), measure.word(peak), measure.detail, span(v.Samples[0].Age)
			if now := measure.share(v.Samples[len(v.Samples)-1]); vitals.Current() {
				p.Now, p.High = measure.word(now), now >= measure.high
			}
		}
		plots = append(plots, p)
	}
	return plots
}

// pathOf closes the line outside the picture, so that one path is both the line and the area under it.
func pathOf(samples []api.Sample, share func(api.Sample) float64, points int) string {
	oldest, latest := samples[0].Age, samples[len(samples)-1].Age
	heights := slices.Repeat([]int{-1}, points)
	for _, sample := range samples {
		at := int(float64(points-1) * float64(oldest-sample.Age) / float64(max(oldest-latest, 1)))
		at = min(max(at, 0), points-1)
		heights[at] = max(heights[at], int(math.Round(min(max(share(sample), 0), 1)*(plotHeight-2))))
	}
	path, y := fmt.Appendf(nil, "M-9 %d", plotHeight+9), 0
	for i, height := range heights {
		if height < 0 {
			continue
		}
		if y = plotHeight - 1 - height; i == 0 {
			path = fmt.Appendf(path, " -9 %d", y)
		}
		path = fmt.Appendf(path, " %d %d", i*plotWidth/(points-1), y)
	}
	return string(fmt.Appendf(path, " %d %d %[1]d %[3]dZ", plotWidth+9, y, plotHeight+9))
}
