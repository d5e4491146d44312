package follower

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
)

type grub struct{ slots.KernelArgs }

func (g *grub) EditArgs(edit func(slots.KernelArgs) slots.KernelArgs) (slots.KernelArgs, error) {
	g.KernelArgs = edit(g.KernelArgs)
	return g.KernelArgs, nil
}

func TestKernelArgsCountOnlyOnceTheyHaveBooted(t *testing.T) {
	with := func(arg string) revision.Document {
		return revision.Document{Values: keys.Values{keys.KernelArgs: []byte(`["` + arg + `"]`)}}
	}
	trying := func(stage slots.ArgsStage) slots.KernelArgs {
		return slots.KernelArgs{Good: "old", Trial: "new", Stage: stage}
	}
	old, fresh := slots.KernelArgs{Good: "old"}, slots.KernelArgs{Good: "new"}
	change, card := Stored{Good: with("old"), Trial: &Trial{Document: with("new")}}, Stored{Good: with("new")}
	for name, c := range map[string]struct {
		stored                   Stored
		before, after            slots.KernelArgs
		stages, givesUp, reports bool
	}{
		"a change is staged":            {stored: change, before: old, after: trying(slots.ArgsStaged), stages: true},
		"a change runs on trial":        {stored: change, before: trying(slots.ArgsRunning), after: trying(slots.ArgsRunning)},
		"a change did not boot":         {stored: change, before: trying(slots.ArgsFailed), after: old, givesUp: true},
		"a change was given up":         {stored: Stored{Good: with("old")}, before: trying(slots.ArgsRunning), after: old},
		"a card's are staged":           {stored: card, before: old, after: trying(slots.ArgsStaged), stages: true},
		"an old slot has ignored them":  {stored: card, before: trying(slots.ArgsStaged), after: trying(slots.ArgsStaged)},
		"they have booted, or passed":   {stored: card, before: trying(slots.ArgsRunning), after: fresh},
		"a card's did not boot":         {stored: card, before: trying(slots.ArgsFailed), after: trying(slots.ArgsFailed), reports: true},
		"another change goes on beside": {stored: Stored{Good: with("new"), Trial: &Trial{Document: with("new")}}, before: trying(slots.ArgsFailed), after: trying(slots.ArgsFailed), reports: true},
	} {
		loader := &grub{c.before}
		f := Follower{File: File(datadir.Home(t.TempDir())), Loader: loader, stored: c.stored}
		stages := f.keepArgs()
		if givesUp := f.stored.Refused.Cause != ""; loader.KernelArgs != c.after || stages != c.stages || givesUp != c.givesUp || (f.args.failure != "") != c.reports {
			t.Errorf("%s: the loader has %+v; staged %t, gave up %t, reports %q", name, loader.KernelArgs, stages, givesUp, f.args.failure)
		}
	}
}
