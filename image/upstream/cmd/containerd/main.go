//go:build linux

// Command containerd is upstream's daemon, with a small and bounded share of the disk space that is reserved for etcd.
// It also asks other nodes for images first, and keeps pull secrets and the proxy's login from those that they are not for.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	_ "github.com/containerd/containerd/v2/cmd/containerd/builtins" // Registers the standard plugins.
	"github.com/containerd/containerd/v2/cmd/containerd/command"

	"github.com/nodeinit/nodeinit/image/upstream/internal/gctune"
)

func main() {
	gctune.Start()
	adjustCRI()
	err := errors.Join(keepProxyPrivate(), rationReserve("/var"))
	if err == nil {
		err = command.App().Run(context.Background(), os.Args)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "containerd: %v\n", err)
		os.Exit(1)
	}
}
