package bench

import (
	"strings"
	"testing"
)

func TestAReportGivesMediansAndJudgesThem(t *testing.T) {
	wait, rate, lonely := figure{name: "wait", unit: "s", atMost: 0.4}, figure{name: "rate", unit: "1/s", atLeast: 0.95}, figure{name: "lonely", unit: "s", atMost: 9}
	size, none := figure{name: "size", unit: "MB", atMost: 250}, figure{name: "none", unit: "MB"}
	var r report
	for _, sample := range []float64{30, 10, 20} {
		r.add(wait, ours, sample)
	}
	for _, sample := range []float64{100, 40, 60, 1000} {
		r.add(wait, peer, sample)
	}
	r.add(rate, ours, 90)
	r.add(rate, peer, 100)
	r.add(lonely, ours, 1)
	r.add(size, ours, 1234.5)
	r.add(none, ours, 0)

	table := r.markdown([]figure{wait, rate, lonely})
	for _, want := range []string{
		"| `wait` | s | 20 (10 to 30) | 80 (40 to 1000) | 0.25 | at most 0.4: met | 3 |",
		"| `rate` | 1/s | 90 | 100 | 0.90 | at least 0.95: **missed** | 1 |",
		"| `lonely` | s | 1 |  |  | at most 9: not compared | 1 |",
		"| `size` | MB | 1230 | at most 250: **missed** | 1 |",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("%s is not in:\n%s", want, table)
		}
	}
	encoded, err := r.json()
	for _, want := range []string{`"wait":{"nodeinit":20,"peer":80,"unit":"s","runs":3}`, `"none":{"nodeinit":0,"unit":"MB","runs":1}`} {
		if !strings.Contains(strings.Join(strings.Fields(string(encoded)), ""), want) {
			t.Errorf("%s is not in %s (%v)", want, encoded, err)
		}
	}
}
