//go:build !node

package main

import (
	"slices"
	"testing"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func TestASeedThatHasNotSeenAChangeDoesNotReplaceIt(t *testing.T) {
	become := func() {
		for _, variable := range []string{"HOME", "XDG_CONFIG_HOME"} {
			t.Setenv(variable, t.TempDir())
		}
	}
	refused := func(seed string, overwrite bool) bool {
		b := readBase(seed, "id", "")
		var plan api.ConfigPlan
		if b.seed < 3 {
			plan.Overwrites = []api.Revision{{Number: 3}}
		}
		return (&configChange{overwrite: overwrite}).checkBase(plan, b) != nil
	}
	current, stale, fresh := t.TempDir(), t.TempDir(), t.TempDir()
	become()
	readBase(stale, "id", "").write(&cobra.Command{}, 2)
	readBase(current, "id", "").write(&cobra.Command{}, 3)
	got := []bool{refused(current, false), refused(stale, false), refused(stale, true), refused(fresh, false)}
	become()
	if got = append(got, refused(current, false), refused(fresh, false)); !slices.Equal(got, []bool{false, true, false, false, false, true}) {
		t.Errorf("got %v", got)
	}
}

func TestHelpGroupsEveryCommandOfTheOperatorAndHidesTheImages(t *testing.T) {
	var ungrouped []string
	for _, cmd := range newRootCommand().Commands() {
		if cmd.GroupID == "" && !cmd.Hidden {
			ungrouped = append(ungrouped, cmd.Name())
		}
	}
	if !slices.Equal(ungrouped, []string{"version"}) {
		t.Errorf("in no group: %q", ungrouped)
	}
}
