package slots

// KernelArgs are the seed's arguments for the kernel, as image/boot/slot.cfg reads them.
type KernelArgs struct {
	// Good have booted this machine. Trial take their place for one boot.
	Good, Trial string
	// Stage is empty if there is nothing to try.
	Stage ArgsStage
}

// ArgsStage says how far a trial is. GRUB counts it down at each boot.
type ArgsStage string

// The stages.
const (
	ArgsStaged  ArgsStage = "2"
	ArgsRunning ArgsStage = "1"
	ArgsFailed  ArgsStage = "0"
)

// AfterBoot counts as GRUB does.
func (s ArgsStage) AfterBoot() ArgsStage {
	return map[ArgsStage]ArgsStage{ArgsStaged: ArgsRunning, ArgsRunning: ArgsFailed, ArgsFailed: ArgsFailed}[s]
}

// EditArgs returns the result.
func (d Disk) EditArgs(edit func(KernelArgs) KernelArgs) (KernelArgs, error) {
	env, err := d.edit(func(e *Env) { e.Args = edit(e.Args) })
	return env.Args, err
}
