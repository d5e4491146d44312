package soak

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

func reads(call, done time.Duration, value string) operation {
	return operation{register: "r", outcome: read, value: value, call: call, done: done}
}

func swaps(call, done time.Duration, expected, value string, result outcome) operation {
	return operation{register: "r", outcome: result, expected: expected, value: value, call: call, done: done}
}

func TestCheckerTellsLegalHistoriesFromIllegalOnes(t *testing.T) {
	acknowledged, unanswered := swaps(1, 4, initialValue, "a", swapped), swaps(1, 4, initialValue, "a", ambiguous)
	for _, test := range []struct {
		name    string
		legal   bool
		history []operation
	}{
		{"a write is read", true, []operation{acknowledged, reads(5, 6, "a")}},
		{"a read during a write sees the old value", true, []operation{acknowledged, reads(2, 3, initialValue), reads(5, 6, "a")}},
		{"one of two swaps wins", true, []operation{acknowledged, swaps(2, 3, initialValue, "b", refused), reads(5, 6, "a")}},
		{"an ambiguous write never happens", true, []operation{unanswered, reads(5, 6, initialValue)}},
		{"an ambiguous write happens late", true, []operation{unanswered, reads(5, 6, initialValue), reads(7, 8, "a")}},
		{"an ambiguous write beats another", true, []operation{unanswered, swaps(5, 6, initialValue, "b", refused), reads(7, 8, "a")}},
		{"registers are independent", true, []operation{acknowledged, {register: "other", outcome: read, value: initialValue, call: 5, done: 6}}},

		{"a lost write", false, []operation{acknowledged, reads(5, 6, initialValue)}},
		{"a stale read", false, []operation{acknowledged, reads(5, 6, initialValue), reads(7, 8, "a")}},
		{"a lost register", false, []operation{reads(1, 2, "")}},
		{"both of two swaps win", false, []operation{acknowledged, swaps(2, 3, initialValue, "b", swapped), reads(5, 6, "b")}},
		{"a refused write is read", false, []operation{swaps(1, 2, initialValue, "a", refused), reads(3, 4, "a")}},
		{"a refusal without a cause", false, []operation{swaps(1, 2, initialValue, "a", refused), reads(3, 4, initialValue)}},
		{"an ambiguous write is read, then lost", false, []operation{unanswered, reads(5, 6, "a"), reads(7, 8, initialValue)}},
		{"an ambiguous write is read before it is sent", false, []operation{reads(1, 2, "a"), swaps(3, 4, initialValue, "a", ambiguous)}},
		{"an ambiguous write replaces the winner", false, []operation{unanswered, swaps(5, 6, initialValue, "b", swapped), reads(7, 8, "a")}},
	} {
		t.Run(test.name, func(t *testing.T) {
			violations := check(test.history, time.Minute)
			if test.legal && len(violations) > 0 {
				t.Errorf("rejected as %s", violations[0].result)
			}
			if !test.legal && (len(violations) != 1 || violations[0].register != "r" || violations[0].result != porcupine.Illegal) {
				t.Errorf("got %d violations, want the register r to be illegal", len(violations))
			}
		})
	}
}

func TestManyAmbiguousWritesStayCheckable(t *testing.T) {
	var history []operation
	value, now := initialValue, time.Duration(0)
	for i := range 2000 {
		next := fmt.Sprint(i)
		history = append(history, swaps(now, now+1, value, next+"-dropped", ambiguous), swaps(now, now+1, value, next, ambiguous), reads(now+2, now+3, next))
		value, now = next, now+4
	}
	if violations := check(history, time.Minute); len(violations) > 0 {
		t.Errorf("a legal history is %s", violations[0].result)
	}
	violations := check(append(history, reads(now, now+1, "1998")), time.Minute)
	if len(violations) != 1 || violations[0].result != porcupine.Illegal {
		t.Error("a stale read at its end was not found")
	}
}

func TestMissingNamesOnlyLostCreates(t *testing.T) {
	if got := missing([]string{"a", "b", "c"}, []string{"unanswered", "c", "a"}); !slices.Equal(got, []string{"b"}) {
		t.Errorf("got %q, want only b", got)
	}
}

func TestLongestGap(t *testing.T) {
	if gap, from := longestGap([]time.Duration{10, 1, 3, 11}); gap != 7 || from != 3 {
		t.Errorf("got %d from %d, want 7 from 3", gap, from)
	}
}
