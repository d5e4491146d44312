package metrics_test

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
)

func TestABadValueSpoilsNoScrape(t *testing.T) {
	heat := metrics.NewGauge("heat", "A test's.", "sensor")
	metricstest.Expect(t, func(out *metrics.Scrape) {
		out.Set(heat, 1, "a")
		out.Set(heat, 2, "a")
		out.Set(heat, 3, "\xff")
		out.Flag(heat, false, "b")
	}, `heat{sensor="a"} 1`, `heat{sensor="b"} 0`)
}
