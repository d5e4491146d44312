//go:build unix

package replace

import (
	"os"
	"syscall"
)

// keepOwner keeps a command under sudo from taking the file from its user.
func keepOwner(next *os.File, path string) error {
	if info, err := os.Stat(path); err == nil && os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		return next.Chown(int(owner.Uid), int(owner.Gid))
	}
	return nil
}
