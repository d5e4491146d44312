//go:build linux

package container

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/disk"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
)

// A machine has its slots and GRUB's variables in a sparse file, laid out as the image is. Slot A
// is the image's own for as long as it runs, since a running slot is never written. So most machines copy nothing.
const (
	slotsFile = "slots.raw"
	ownsSlotA = "slots.own-a"
	efi       = "efi"
)

// Loaded is the boot loader's choice.
type Loaded struct {
	Slot slots.Slot `json:"slot"`
	// TrialSeconds is zero unless the slot is on trial.
	TrialSeconds int `json:"trialSeconds"`
	// Devices has a loop device for each partition's name.
	Devices map[string]string `json:"devices"`
}

// bootDisk is a machine's slots and the image that it was flashed with, open.
type bootDisk struct {
	layout     disk.Layout
	image, own *os.File
	attached   []*os.File
}

func (m Machine) openBootDisk(flag int) (d *bootDisk, err error) {
	d = &bootDisk{}
	if d.layout, err = disk.ReadLayout(m.Image); err != nil {
		return d, err
	}
	if d.image, err = os.Open(m.Image); err != nil {
		return d, err
	}
	d.own, err = os.OpenFile(m.path(slotsFile), os.O_RDWR|flag, 0o600)
	return d, err
}

func (d *bootDisk) close() {
	for _, file := range append(d.attached, d.image, d.own) {
		_ = file.Close()
	}
}

func (d *bootDisk) attach(backing *os.File, name string) (string, error) {
	device, err := disk.Attach(backing, d.layout[name])
	if err != nil {
		return "", err
	}
	d.attached = append(d.attached, device)
	return device.Name(), nil
}

func (m Machine) flashSlots() error {
	// A new file, since a loop device may still be letting go of the old one.
	if err := errors.Join(os.RemoveAll(m.path(slotsFile)), os.RemoveAll(m.path(ownsSlotA))); err != nil {
		return err
	}
	d, err := m.openBootDisk(os.O_CREATE)
	defer d.close()
	if err != nil {
		return err
	}
	last := d.layout[efi]
	return errors.Join(d.own.Truncate(int64(last.Offset+last.Size)), disk.CopyExtent(d.image, d.own, last))
}

// load plays GRUB. The devices last until the disk is closed.
func (m Machine) load(d *bootDisk) (loaded Loaded, err error) {
	loaded.Devices = map[string]string{}
	if loaded.Devices[efi], err = d.attach(d.own, efi); err != nil {
		return loaded, err
	}
	env, err := slots.EditEnv(loaded.Devices[efi], func(env *slots.Env) {
		loaded.Slot = takeTry(env)
		// A container has the host's kernel, and so boots with any arguments.
		env.Args.Stage = env.Args.Stage.AfterBoot()
	})
	if err != nil {
		return loaded, err
	}
	if env.Trial == loaded.Slot {
		loaded.TrialSeconds = env.TrialSeconds
	}
	_, err = os.Stat(m.path(ownsSlotA))
	shared := errors.Is(err, fs.ErrNotExist)
	if shared && loaded.Slot != slots.A {
		if err := m.copySlotA(d); err != nil {
			return loaded, fmt.Errorf("copying slot a: %w", err)
		}
		shared = false
	}
	for _, slot := range []slots.Slot{slots.A, slots.B} {
		backing := d.own
		if shared && slot == slots.A {
			backing = d.image
		}
		for _, name := range slot.Partitions() {
			if backing == d.image && name == "root-a" && m.RootDevice != "" {
				loaded.Devices[name] = m.RootDevice
			} else if loaded.Devices[name], err = d.attach(backing, name); err != nil {
				return loaded, err
			}
		}
	}
	return loaded, nil
}

func (m Machine) copySlotA(d *bootDisk) error {
	for _, name := range slots.A.Partitions() {
		if err := disk.CopyExtent(d.image, d.own, d.layout[name]); err != nil {
			return err
		}
	}
	return os.WriteFile(m.path(ownsSlotA), nil, 0o600)
}

// takeTry chooses as image/boot/grub.cfg does.
func takeTry(env *slots.Env) slots.Slot {
	if len(env.Order) == 0 {
		return slots.A
	}
	for _, slot := range env.Order {
		if env.Tries[slot] > 0 {
			env.Tries[slot]--
			return slot
		}
	}
	for _, slot := range env.Order {
		env.Tries[slot] = slots.Tries
	}
	return takeTry(env)
}
