//go:build linux

// Command containerd-shim-runc-v2 is upstream's shim, without containerd's share of the reserved disk space.
package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/manager"
	_ "github.com/containerd/containerd/v2/cmd/containerd-shim-runc-v2/task/plugin" // Registers the task service.
	"github.com/containerd/containerd/v2/pkg/shim"
)

func main() {
	// The shim mounts a container's overlay, which then writes with the shim's groups.
	if err := syscall.Setgroups(nil); err != nil {
		fmt.Fprintf(os.Stderr, "leave containerd's groups: %v\n", err)
		os.Exit(1)
	}
	shim.RunShim(context.Background(), manager.NewShimManager("io.containerd.runc.v2"))
}
