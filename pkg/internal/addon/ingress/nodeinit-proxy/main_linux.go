// Command nodeinit-proxy is the ingress proxy. It is a program of its own, so that the daemon does not carry Caddy.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress/proxy"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := proxy.Run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "nodeinit-proxy:", err)
		os.Exit(1)
	}
}
