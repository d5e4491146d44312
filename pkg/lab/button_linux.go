package lab

import (
	"context"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/vm"
)

// PressPowerButton asks a VM to shut down in order. It does not wait for that.
func (l *Lab) PressPowerButton(ctx context.Context, name string) error {
	return l.withVM(ctx, name, "power button; run `systemctl poweroff` in it", func(machine vm.Machine) error { return machine.PressPowerButton(ctx) })
}

// Type enters a line of digits and lower-case letters on a VM's keyboard.
func (l *Lab) Type(ctx context.Context, name, line string) error {
	return l.withVM(ctx, name, "keyboard", func(machine vm.Machine) error { return machine.Type(ctx, line) })
}

func (l *Lab) withVM(ctx context.Context, name, part string, use func(vm.Machine) error) error {
	return l.changeMachines(ctx, []string{name}, func(r *record, machines []machineRecord) error {
		machine, isVM := l.driver(*r, machines[0]).(vm.Machine)
		if !isVM {
			return invalid("%s is a container, and has no %s", name, part)
		}
		return use(machine)
	})
}
