//go:build linux

package disk

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// The kernel gives out the lowest free number, so those that are lent to machines are high.
const firstLent, lastLent = 2000, 4000

// LoopPath returns the device of a number.
func LoopPath(number int) string { return fmt.Sprintf("/dev/loop%d", number) }

func controlLoops(request uintptr, number int) (int, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return 0, fmt.Errorf("%w; the lab needs loop devices (modprobe loop)", err)
	}
	defer func() { _ = control.Close() }()
	result, _, errno := unix.Syscall(unix.SYS_IOCTL, control.Fd(), request, uintptr(number))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}

func freeLoop() (int, error) {
	number, err := controlLoops(unix.LOOP_CTL_GET_FREE, 0)
	if err == nil && number >= firstLent {
		return controlLoops(unix.LOOP_CTL_ADD, -1)
	}
	return number, err
}

// LendLoop makes a loop device for one machine, which may not take the host's.
func LendLoop() (int, error) {
	for number := firstLent; number <= lastLent; number++ {
		if _, err := controlLoops(unix.LOOP_CTL_ADD, number); !errors.Is(err, unix.EEXIST) {
			return number, err
		}
	}
	return 0, errors.New("too many loop devices are lent to machines")
}

// RemoveLoop undoes LendLoop, unless the device is still in use.
func RemoveLoop(number int) (removed bool, _ error) {
	switch _, err := controlLoops(unix.LOOP_CTL_REMOVE, number); {
	case errors.Is(err, unix.EBUSY):
		return false, nil
	case errors.Is(err, unix.ENODEV):
		return true, nil
	default:
		return true, err
	}
}

// Attach gives a part of a file a loop device, which goes away by itself once
// the returned file is closed and nothing has it mounted.
func Attach(backing *os.File, extent Extent) (*os.File, error) {
	defer func() { _, _ = freeLoop() }() // So other programs find one too that is not lent.
	config := unix.LoopConfig{
		Fd:   uint32(backing.Fd()),
		Info: unix.LoopInfo64{Offset: extent.Offset, Sizelimit: extent.Size, Flags: unix.LO_FLAGS_AUTOCLEAR},
	}
	// Another process may take the free device first.
	for range 100 {
		number, err := freeLoop()
		if err != nil {
			return nil, fmt.Errorf("finding a free loop device: %w", err)
		}
		device, err := os.OpenFile(LoopPath(number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		_ = device.Close()
		if !errors.Is(err, unix.EBUSY) {
			return nil, fmt.Errorf("attaching %s to %s: %w", backing.Name(), device.Name(), err)
		}
	}
	return nil, errors.New("every free loop device was taken by another process; try again")
}
