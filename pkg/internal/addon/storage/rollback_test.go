package storage

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

func TestNoVolumeIsMadeOnTheWayBackToTheFirstRelease(t *testing.T) {
	first, later := cluster.Release{Storage: 1}, cluster.Release{Storage: 2}
	for name, c := range map[string]struct {
		state   rollout.State
		refused bool
	}{
		"a rollback":                 {rollout.State{Active: true, Release: first}, true},
		"one that has halted":        {rollout.State{Active: true, Release: first, Halted: "n2 fell back"}, true},
		"an upgrade":                 {rollout.State{Active: true, Release: later}, false},
		"voters that were reflashed": {rollout.State{Release: first}, false},
	} {
		if err := checkRollout(c.state); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
