package soak

import (
	"reflect"
	"slices"
	"testing"
)

func TestSeedDecidesTheSchedule(t *testing.T) {
	if !reflect.DeepEqual(schedule(1, 100), schedule(1, 100)) {
		t.Error("one seed gave two schedules")
	}
	if reflect.DeepEqual(schedule(1, 100), schedule(2, 100)) {
		t.Error("two seeds gave one schedule")
	}
}

func TestScheduleHasEveryKindThatFits(t *testing.T) {
	for _, count := range []int{1, 5, len(kinds), 40, 100, 250} {
		for seed := range uint64(200) {
			total, seen := 0, map[kind]int{}
			for _, s := range schedule(seed, count) {
				for _, f := range s.faults {
					total++
					seen[f.kind]++
				}
			}
			if total != count || len(seen) != min(count, len(kinds)) {
				t.Fatalf("seed %d: asked for %d faults, got %d of %d kinds", seed, count, total, len(seen))
			}
			for _, k := range kinds {
				if count == 100 && seen[k.kind] != k.share {
					t.Fatalf("seed %d: %q occurs %d times in 100, want %d", seed, k.kind, seen[k.kind], k.share)
				}
			}
		}
	}
}

func TestFaultsOverlapButNeverOneThatDestroysData(t *testing.T) {
	for seed := range uint64(500) {
		pairs, leaders := 0, 0
		for _, s := range schedule(seed, 100) {
			if len(s.faults) > 1 {
				pairs++
				if len(s.faults) > 2 || s.faults[0].maxHold == 0 || s.hold < minHold {
					t.Fatalf("seed %d: not a pair whose first fault lasts: %+v", seed, s)
				}
			}
			for _, f := range s.faults {
				if f.role == leader {
					leaders++
				}
				if slices.Contains([]kind{reflash, corruptEtcd}, f.kind) && (len(s.faults) > 1 || !f.needsVoters) {
					t.Fatalf("seed %d: %q could cost a majority its data: %+v", seed, f.kind, s)
				}
			}
		}
		if pairs < 5 || leaders < 33 {
			t.Fatalf("seed %d: only %d overlaps and %d faults of the leader", seed, pairs, leaders)
		}
	}
}
