//go:build linux

// Command containerd is upstream's daemon, kept out of the disk space that is reserved for etcd.
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"unsafe"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // Registers the standard plugins.
	"github.com/containerd/containerd/v2/cmd/containerd/command"
	"golang.org/x/sys/unix"
)

func main() {
	err := forgoReservedBlocks()
	if err == nil {
		err = command.App().Run(context.Background(), os.Args)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "containerd: %v\n", err)
		os.Exit(1)
	}
}

// forgoReservedBlocks switches off CAP_SYS_RESOURCE, with which ext4 lets image pulls and pods'
// logs take the reserve. A unit's bounding set would take it from runc too; this way, exec gives it back.
func forgoReservedBlocks() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return fmt.Errorf("read the capabilities: %w", err)
	}
	sets[0].Effective &^= 1 << unix.CAP_SYS_RESOURCE
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return fmt.Errorf("drop CAP_SYS_RESOURCE: %w", errno)
	}
	return nil
}
