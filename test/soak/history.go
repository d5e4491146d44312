package soak

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// initialValue is what every register holds at first. No other value is written twice.
const initialValue = "initial"

type outcome string

const (
	read    outcome = "read"
	swapped outcome = "swapped"
	// refused is a swap that found another value than the expected one.
	refused outcome = "refused"
	// ambiguous is a swap with no answer. It may have happened, or may yet.
	ambiguous outcome = "ambiguous"
)

// operation is a read or a compare-and-swap of one register.
type operation struct {
	client   int
	register string
	outcome  outcome
	// value was read, or was to replace expected.
	expected, value string
	// call and done count from the start of the soak.
	call, done time.Duration
}

func (o operation) String() string {
	if o.outcome == read {
		return fmt.Sprintf("read %q", o.value)
	}
	return fmt.Sprintf("%q to %q: %s", o.expected, o.value, o.outcome)
}

var registerModel = porcupine.Model{
	Init: func() any { return initialValue },
	Step: func(state, input, _ any) (bool, any) {
		switch o := input.(operation); o.outcome {
		case read:
			return state == o.value, state
		case refused:
			return state != o.expected, state
		default:
			return state == o.expected, o.value
		}
	},
	DescribeOperation: func(input, _ any) string { return input.(operation).String() },
}

// settle decides each ambiguous swap of one register, since operations that
// never end make the search exponential. Nothing is guessed: a value is only
// replaced by a client that has read it, and the history ends with a read. So a
// swap happened before the first read of its value ended, or else not at all.
func settle(history []operation) []porcupine.Operation {
	firstRead := map[string]time.Duration{}
	for _, o := range history {
		if at, seen := firstRead[o.value]; o.outcome == read && (!seen || o.done < at) {
			firstRead[o.value] = o.done
		}
	}
	var settled []porcupine.Operation
	for _, o := range history {
		if o.outcome == ambiguous {
			at, seen := firstRead[o.value]
			if !seen {
				continue
			}
			o.done = max(o.call, at)
		}
		settled = append(settled, porcupine.Operation{ClientId: o.client, Input: o, Call: int64(o.call), Return: int64(o.done)})
	}
	return settled
}

// violation is a register whose history porcupine did not find linearizable.
type violation struct {
	register string
	result   porcupine.CheckResult
	info     porcupine.LinearizationInfo
}

// check judges each register by itself. A search that runs out of time is a violation too.
func check(history []operation, timeout time.Duration) []violation {
	byRegister := map[string][]operation{}
	for _, o := range history {
		byRegister[o.register] = append(byRegister[o.register], o)
	}
	var violations []violation
	for _, register := range slices.Sorted(maps.Keys(byRegister)) {
		if result, info := porcupine.CheckOperationsVerbose(registerModel, settle(byRegister[register]), timeout); result != porcupine.Ok {
			violations = append(violations, violation{register, result, info})
		}
	}
	return violations
}

// missing returns the acknowledged names that are not present.
func missing(acknowledged, present []string) []string {
	sorted := slices.Sorted(slices.Values(present))
	return slices.DeleteFunc(slices.Clone(acknowledged), func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return found
	})
}

// longestGap returns the longest time between two acknowledgements, and when it began.
func longestGap(acknowledged []time.Duration) (gap, from time.Duration) {
	sorted := slices.Sorted(slices.Values(acknowledged))
	for i := 1; i < len(sorted); i++ {
		if between := sorted[i] - sorted[i-1]; between > gap {
			gap, from = between, sorted[i-1]
		}
	}
	return gap, from
}
