// Package bench measures nodeinit beside kubeadm with keepalived. docs/performance.md gives the method.
package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// side is one of the two systems.
type side int

const (
	ours side = iota
	peer
)

func (s side) String() string { return [...]string{"nodeinit", "peer"}[s] }

// figure is something that is measured.
type figure struct {
	name, unit string
	// atMost and atLeast bound ours over the peer's, or ours where the peer has none. Zero is no bound.
	atMost, atLeast float64
}

type row struct {
	figure
	samples [2][]float64 // by side
}

// report has its figures in the order of their first samples.
type report struct{ rows []row }

func (r *report) add(f figure, s side, sample float64) {
	i := slices.IndexFunc(r.rows, func(known row) bool { return known.figure == f })
	if i < 0 {
		i, r.rows = len(r.rows), append(r.rows, row{figure: f})
	}
	r.rows[i].samples[s] = append(r.rows[i].samples[s], sample)
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// rounded keeps three digits, which is more than any run repeats.
func rounded(value float64) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	return value
}

func number(value float64) string { return strconv.FormatFloat(rounded(value), 'f', -1, 64) }

func (r row) cell(s side) string {
	switch samples := r.samples[s]; len(samples) {
	case 0:
		return ""
	case 1:
		return number(samples[0])
	default:
		return fmt.Sprintf("%s (%s to %s)", number(median(samples)), number(slices.Min(samples)), number(slices.Max(samples)))
	}
}

// ratio is NaN unless both sides were measured.
func (r row) ratio() float64 {
	if len(r.samples[ours]) == 0 || len(r.samples[peer]) == 0 {
		return math.NaN()
	}
	return median(r.samples[ours]) / median(r.samples[peer])
}

func (r row) verdict(compared bool) string {
	value := r.ratio()
	if !compared {
		value = median(r.samples[ours])
	}
	bound, met := "at most "+number(r.atMost), value <= r.atMost
	if r.atLeast > 0 {
		bound, met = "at least "+number(r.atLeast), value >= r.atLeast
	}
	switch {
	case r.atMost == 0 && r.atLeast == 0:
		return ""
	case math.IsNaN(value):
		return bound + ": not compared"
	case met:
		return bound + ": met"
	}
	return bound + ": **missed**"
}

// markdown gives the medians, each with its range: first beside the peer's, then ours alone.
func (r *report) markdown(compared []figure) string {
	var both, alone strings.Builder
	both.WriteString("| Figure | Unit | nodeinit | Peer | Ratio | Target | Runs |\n|---|---|---|---|---|---|---|\n")
	alone.WriteString("| Figure | Unit | nodeinit | Aim | Runs |\n|---|---|---|---|---|\n")
	for _, row := range r.rows {
		if !slices.Contains(compared, row.figure) {
			fmt.Fprintf(&alone, "| `%s` | %s | %s | %s | %d |\n", row.name, row.unit, row.cell(ours), row.verdict(false), row.runs())
			continue
		}
		ratio := ""
		if !math.IsNaN(row.ratio()) {
			ratio = fmt.Sprintf("%.2f", row.ratio())
		}
		fmt.Fprintf(&both, "| `%s` | %s | %s | %s | %s | %s | %d |\n", row.name, row.unit, row.cell(ours), row.cell(peer), ratio, row.verdict(true), row.runs())
	}
	return both.String() + "\n" + alone.String()
}

// runs counts those of the side that has fewer, if it has any.
func (r row) runs() int {
	a, b := len(r.samples[ours]), len(r.samples[peer])
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

type entry struct {
	Nodeinit *float64 `json:"nodeinit,omitempty"`
	Peer     *float64 `json:"peer,omitempty"`
	Unit     string   `json:"unit"`
	Runs     int      `json:"runs"`
}

func (r *report) json() ([]byte, error) {
	entries := map[string]entry{}
	for _, row := range r.rows {
		var medians [2]*float64
		for s, samples := range row.samples {
			if len(samples) > 0 {
				medians[s] = new(rounded(median(samples)))
			}
		}
		entries[row.name] = entry{medians[ours], medians[peer], row.unit, row.runs()}
	}
	return json.MarshalIndent(entries, "", "  ")
}
