package pool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// AttachLoop gives a file a loop device, which is freed once it is closed and nothing has it mounted.
func AttachLoop(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// This adds a device if none is free. A machine that may not has only those that it was given.
	if control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0); err == nil {
		_, _ = unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		_ = control.Close()
	}
	// Direct I/O keeps pages from being cached twice.
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
	names, _ := filepath.Glob("/dev/loop[0-9]*") // The pattern is sound.
	failure := errors.New("there is none")
	for _, name := range names {
		device, err := os.OpenFile(name, os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				return device, nil
			}
			_ = device.Close()
		}
		failure = err
	}
	return nil, fmt.Errorf("take a loop device: %w", failure)
}

// FollowFile has a loop device take its file's new size.
func FollowFile(name string) error {
	device, err := os.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	return os.NewSyscallError("resize the loop device", unix.IoctlSetInt(int(device.Fd()), unix.LOOP_SET_CAPACITY, 0))
}
