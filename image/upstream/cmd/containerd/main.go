//go:build linux

// Command containerd is upstream's daemon, with a small and bounded share of the disk space that is reserved for etcd.
package main

import (
	"context"
	"fmt"
	"os"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // Registers the standard plugins.
	"github.com/containerd/containerd/v2/cmd/containerd/command"

	"github.com/nodeinit/nodeinit/image/upstream/internal/thrift"
)

func main() {
	thrift.Start()
	err := rationReserve("/var")
	if err == nil {
		err = command.App().Run(context.Background(), os.Args)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "containerd: %v\n", err)
		os.Exit(1)
	}
}
