package follower

import (
	"encoding/json"
	"log/slog"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
)

const argsDidNotBoot = "the machine did not finish a boot with those kernelArgs"

// Loader is the boot loader. It goes back by itself from arguments with which the daemon never starts.
type Loader interface {
	EditArgs(edit func(slots.KernelArgs) slots.KernelArgs) (slots.KernelArgs, error)
}

// argsWish is what a configuration wants of the loader.
type argsWish struct {
	args string
	// onTrial is true if the arguments are part of a change that has yet to pass.
	onTrial bool
}

// argsState spares the disk a read in each round.
type argsState struct {
	granted *argsWish
	failure string
}

func argsOf(values keys.Values) string {
	var args []string
	_ = json.Unmarshal(values[keys.KernelArgs], &args) // Most have none.
	return strings.Join(args, " ")
}

func (s Stored) argsWish() argsWish {
	good := argsOf(s.Good.Values)
	if s.Trial != nil && argsOf(s.Trial.Values) != good {
		return argsWish{argsOf(s.Trial.Values), true}
	}
	return argsWish{args: good}
}

// next returns what the loader should hold.
func (w argsWish) next(now slots.KernelArgs) slots.KernelArgs {
	switch {
	case w.args == now.Good:
		return slots.KernelArgs{Good: now.Good}
	case w.args != now.Trial || now.Stage == "":
		return slots.KernelArgs{Good: now.Good, Trial: w.args, Stage: slots.ArgsStaged}
	case now.Stage == slots.ArgsRunning && !w.onTrial:
		return slots.KernelArgs{Good: w.args}
	}
	return now
}

// keepArgs reports whether it has just staged some. It gives up a change whose arguments have failed.
func (f *Follower) keepArgs() (staged bool) {
	wish := f.stored.argsWish()
	if f.args.granted != nil && *f.args.granted == wish {
		return false
	}
	args, err := f.Loader.EditArgs(func(now slots.KernelArgs) slots.KernelArgs {
		staged = wish.next(now) != now
		return wish.next(now)
	})
	switch f.args = (argsState{granted: &wish}); {
	case err != nil && wish != argsWish{}:
		f.args = argsState{failure: "the boot loader cannot be given kernelArgs: " + err.Error()}
	case args.Stage == slots.ArgsFailed:
		f.args.failure = argsDidNotBoot
	}
	if f.args.failure != "" && wish.onTrial {
		slog.Warn("going back from the change", "revision", f.stored.Trial.Revision, "cause", f.args.failure)
		f.stored = f.stored.giveUp(f.args.failure)
		f.save()
		return f.keepArgs()
	}
	return err == nil && staged && args.Stage == slots.ArgsStaged
}

// wakeArgs reboots for arguments that have come with the card, and so have had no trial.
func (f *Follower) wakeArgs() {
	if f.keepArgs() {
		slog.Info("rebooting, to take the seed's kernelArgs")
		f.stored.RebootFrom = f.Boot
	}
}
