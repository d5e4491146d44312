//go:build unix

package flash

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// checkUnlocked finds a running VM, since QEMU locks some bytes of each of its disks.
func checkUnlocked(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK {
		return fmt.Errorf("%s is in use by another program: shut its VM down first", path)
	}
	return nil
}
