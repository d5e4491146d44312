package hardware

import (
	"context"
	"embed"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
)

const smartTimeout = 30 * time.Second

// Addon declares it.
var Addon = addon.Addon{OnNode: func(n *addon.Node) addon.Parts {
	sys := sysfs{os.DirFS("/sys")}
	own := sys
	if host.InContainer() {
		own = sysfs{embed.FS{}} // It is empty.
	}
	heat := &heatWatcher{sys: own, health: n.Board.Reporter()}
	voltage := &voltageWatcher{sys: own, firmware: askFirmware, health: n.Board.Reporter()}
	disks := &diskWatcher{
		survey: survey{sys: sys, hardware: own, mounted: func() []string { return mounted(n.Dir) }, smartctl: smartctl},
		node:   func() string { return n.Self.Get().Name }, worn: n.Board.Reporter(), failing: n.Board.Reporter(),
	}
	n.Celsius = &heat.hottest
	return addon.Parts{Runners: []addon.Runner{heat, voltage, disks}, Metrics: func(out *metrics.Scrape) {
		heat.metrics(out)
		voltage.metrics(out)
		disks.metrics(out)
	}}
}}

// mounted returns the devices of the data partition and of the pools.
func mounted(dataDir string) (names []string) {
	if name, known := strings.CutPrefix(host.DiskName(dataDir), "/dev/"); known {
		names = append(names, name)
	}
	pools, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("btrfs"))
	if err != nil {
		slog.Debug("cannot list the mounts", "error", err)
	}
	for _, pool := range pools {
		names = append(names, path.Base(pool.Source))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func smartctl(ctx context.Context, disk string) string {
	ctx, cancel := context.WithTimeout(ctx, smartTimeout)
	defer cancel()
	// It also exits with an error to say that the disk is failing.
	text, err := program.Run(ctx, "smartctl", "--json=c", "--nocheck=standby", "--health", "--attributes", "/dev/"+disk)
	if text == "" {
		slog.Debug("cannot ask a disk for its health", "disk", disk, "error", err)
	}
	return text
}
