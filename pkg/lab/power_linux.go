package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Lease says which address a machine gets when it is powered on.
type Lease int

// The choices of address.
const (
	SameAddress Lease = iota
	NewAddress
)

// changeMachines runs do under the lock, if all the names are known.
func (l *Lab) changeMachines(ctx context.Context, names []string, do func(*record, []machineRecord) error) error {
	return l.change(ctx, func(r *record) error {
		machines, err := r.find(names...)
		if err != nil {
			return err
		}
		return do(r, machines)
	})
}

func (l *Lab) requireOff(r record, machines []machineRecord) error {
	for _, m := range machines {
		if l.driver(r, m).Running() {
			return fmt.Errorf("%s is on; power it off first", m.Name)
		}
	}
	return nil
}

// Off cuts the power of the machines, all at once and without warning.
func (l *Lab) Off(ctx context.Context, names ...string) error {
	return l.changeMachines(ctx, names, func(r *record, machines []machineRecord) error {
		return each(machines, func(m machineRecord) error { return l.driver(*r, m).Off(ctx) })
	})
}

// On powers on those of the machines that are off. With NewAddress, all must be off.
func (l *Lab) On(ctx context.Context, lease Lease, names ...string) error {
	return l.changeMachines(ctx, names, func(r *record, machines []machineRecord) error {
		if lease == NewAddress {
			if err := l.requireOff(*r, machines); err != nil {
				return err
			}
			var old []netip.Addr
			for _, m := range machines {
				address, err := r.freeAddress(m.Site, old...)
				if err != nil {
					return err
				}
				old = append(old, m.Address)
				r.Machines[slices.Index(r.Machines, m)].Address = address
			}
			if err := l.commit(ctx, r); err != nil {
				return err
			}
		}
		return l.powerOn(ctx, *r, machines)
	})
}

// SwapAddresses has DHCP give each of two machines the other's address. Both must be off.
func (l *Lab) SwapAddresses(ctx context.Context, one, other string) error {
	return l.changeMachines(ctx, []string{one, other}, func(r *record, machines []machineRecord) error {
		if len(machines) != 2 || machines[0].Site != machines[1].Site {
			return invalid("only two machines of one site can swap addresses")
		}
		if err := l.requireOff(*r, machines); err != nil {
			return err
		}
		a, b := &r.Machines[slices.Index(r.Machines, machines[0])], &r.Machines[slices.Index(r.Machines, machines[1])]
		a.Address, b.Address = b.Address, a.Address
		return l.commit(ctx, r)
	})
}

// SetClock sets what the hardware clock of a VM that is off shows at each
// power-on. The zero time is the true one.
func (l *Lab) SetClock(ctx context.Context, name string, clock time.Time) error {
	return l.changeMachines(ctx, []string{name}, func(r *record, machines []machineRecord) error {
		if machines[0].Kind != QEMU {
			return invalid("%s is a container, and has this machine's clock", name)
		}
		if err := l.requireOff(*r, machines); err != nil {
			return err
		}
		r.Machines[slices.Index(r.Machines, machines[0])].Clock = clock.UTC()
		return l.commit(ctx, r)
	})
}

func (l *Lab) powerOn(ctx context.Context, r record, machines []machineRecord) error {
	return each(machines, func(m machineRecord) error {
		machine := l.driver(r, m)
		if machine.Running() {
			return nil
		}
		if err := machine.On(ctx); err != nil {
			return errors.Join(err, machine.Off(context.WithoutCancel(ctx)))
		}
		return nil
	})
}

// Reflash puts a blank disk in each of the machines and powers it on.
func (l *Lab) Reflash(ctx context.Context, names ...string) error {
	return l.changeMachines(ctx, names, func(r *record, machines []machineRecord) error {
		err := each(machines, func(m machineRecord) error {
			if err := l.driver(*r, m).Off(ctx); err != nil {
				return err
			}
			return l.driver(*r, m).Flash(ctx)
		})
		if err != nil {
			return err
		}
		return l.powerOn(ctx, *r, machines)
	})
}

// Cut unplugs the machines. They stay unplugged until Heal, whatever their power does.
func (l *Lab) Cut(ctx context.Context, names ...string) error { return l.setCut(ctx, true, names) }

// Heal plugs the machines in again.
func (l *Lab) Heal(ctx context.Context, names ...string) error { return l.setCut(ctx, false, names) }

func (l *Lab) setCut(ctx context.Context, cut bool, names []string) error {
	return l.changeMachines(ctx, names, func(r *record, machines []machineRecord) error {
		return each(machines, func(m machineRecord) error {
			if err := l.network().SetCut(m.Name, cut); err != nil {
				return err
			}
			return l.driver(*r, m).SetLink(ctx, !cut)
		})
	})
}

// SetSeed replaces the seed of a machine that is off. Changes apply to the
// lab's seed and not to the machine's last one, so the zero Seed restores it.
func (l *Lab) SetSeed(ctx context.Context, name string, seed Seed) error {
	return l.changeMachines(ctx, []string{name}, func(r *record, machines []machineRecord) error {
		userData, err := os.ReadFile(filepath.Join(l.SeedDir(), "user-data"))
		if err != nil {
			return err
		}
		files, err := seed.files(name, userData)
		if err != nil {
			return err
		}
		if err := l.requireOff(*r, machines); err != nil {
			return err
		}
		if err := writeSeed(l.machineSeed(name), files); err != nil {
			return err
		}
		return l.commit(ctx, r)
	})
}
