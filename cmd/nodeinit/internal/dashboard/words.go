package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func span(d time.Duration) string {
	switch minutes := int(d.Round(time.Minute).Minutes()); {
	case minutes < 120:
		return count(max(minutes, 1), "minute")
	case minutes < 48*60:
		return count((minutes+30)/60, "hour")
	default:
		return count(minutes/(24*60), "day")
	}
}

func when(t time.Time) string { return t.Local().Format("2 Jan 2006, 15:04") }

// sentence gives a cause its capital and its full stop, unless it begins with a name.
func sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if slices.Contains(openers, first) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

// openers cannot be told from a machine's name by their form.
var openers = strings.Fields("a alerts backed began cannot draining every it its left moved no raised revision running the there they this took waiting")

// run is a stretch of a remedy.
type run struct {
	Text string
	Code bool
}

// runsOf finds the commands that a remedy has in backticks. Each run is still only text.
func runsOf(text string) (runs []run) {
	parts := strings.Split(text, "`")
	if len(parts)%2 == 0 {
		return []run{{Text: text}}
	}
	for i, part := range parts {
		runs = append(runs, run{part, i%2 == 1})
	}
	return runs
}

func isLink(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

func reversed[T any](list []T) []T {
	list = slices.Clone(list)
	slices.Reverse(list)
	return list
}
