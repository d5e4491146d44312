package api

import (
	"context"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Sample is a machine's load at one time. An older one is the mean of several.
type Sample struct {
	// Age does not depend on the machine's clock being right.
	Age time.Duration `json:"age"`
	// CPU, Memory and Disk are the shares in use, from 0 to 1. The disk is the data partition.
	CPU    float64 `json:"cpu"`
	Memory float64 `json:"memory"`
	Disk   float64 `json:"disk"`
	// Celsius is that of the hottest sensor, and 0 on a machine without one.
	Celsius float64 `json:"celsius,omitempty"`
}

// Vitals are a machine's size, and its load since its daemon started, for at most a day.
type Vitals struct {
	Cores       int           `json:"cores"`
	MemoryBytes int64         `json:"memoryBytes"`
	DiskBytes   int64         `json:"diskBytes"`
	Uptime      time.Duration `json:"uptime"`
	// Samples has the oldest first, and the latest last.
	Samples []Sample `json:"samples"`
}

// Vitals returns those of the node at host.
func (c *Client) Vitals(ctx context.Context, host string) (Vitals, error) {
	var vitals Vitals
	err := c.order(host, func() error {
		answer, err := rpc.Get[Vitals](ctx, c.peer, host, wire.RouteVitals)
		vitals = answer.Body
		return err
	})
	return vitals, err
}
