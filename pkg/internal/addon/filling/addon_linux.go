package filling

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
)

const checkPeriod = 15 * time.Second

var (
	usedMetric      = metrics.NewGauge("filesystem_used_ratio", "How full the data partition or a second disk is.", "disk")
	sizeMetric      = metrics.NewGauge("filesystem_size_bytes", "The size of the data partition or a second disk.", "disk")
	fullInMetric    = metrics.NewGauge("filesystem_full_in_seconds", "When a disk that has grown in each of the last four hours will be full.", "disk")
	claimUsedMetric = metrics.NewGauge("fullest_volume_used_ratio", "How full the node's fullest claim is.")
	claimSizeMetric = metrics.NewGauge("fullest_volume_size_bytes", "The size of the node's fullest claim.")
)

// Addon declares it. It is listed after storage, which measures for it.
var Addon = addon.Addon{OnNode: func(n *addon.Node) addon.Parts {
	w := &watcher{volumes: n.Volumes, inodes: func() addon.Usage { return inodesAt(n.Dir) }, diskHealth: n.Board.Reporter(), claimHealth: n.Board.Reporter()}
	return addon.Parts{Runners: []addon.Runner{w}, Metrics: w.metrics}
}}

func inodesAt(dir string) addon.Usage {
	var stat unix.Statfs_t
	_ = unix.Statfs(dir, &stat) // What cannot be measured has no limit.
	return addon.Usage{Used: int64(stat.Files - stat.Ffree), Size: int64(stat.Files)}
}

// volumes is the part of addon.Volumes that measures.
type volumes interface {
	DataPartition() (addon.Usage, error)
	SecondDisks() []addon.Usage
	Claims() []addon.Usage
}

type watcher struct {
	volumes                 volumes
	inodes                  func() addon.Usage
	diskHealth, claimHealth *health.Reporter

	disks  watch.Value[[]disk]
	claims watch.Value[[]addon.Usage]
}

// Run checks until ctx ends.
func (w *watcher) Run(ctx context.Context) error {
	var full []string
	for live := true; live; live = watch.Wait(ctx, checkPeriod) {
		w.disks.Set(w.measureDisks(w.disks.Get()))
		w.diskHealth.Set(disksCondition(w.disks.Get()))
		w.claims.Set(w.volumes.Claims())
		full = fullClaims(w.claims.Get(), full)
		w.claimHealth.Set(claimsCondition(full))
	}
	return nil
}

func (w *watcher) measureDisks(before []disk) (disks []disk) {
	add := func(second bool, bytes, inodes addon.Usage) {
		d := disk{second: second}
		if i := slices.IndexFunc(before, func(d disk) bool { return d.Name == bytes.Name }); i >= 0 {
			d = before[i]
		}
		disks = append(disks, d.after(time.Now(), bytes, inodes))
	}
	if partition, err := w.volumes.DataPartition(); err == nil {
		add(false, partition, w.inodes())
	}
	for _, second := range w.volumes.SecondDisks() {
		add(true, second, addon.Usage{})
	}
	return disks
}

// metrics names no claim. The kubelet's do, to callers with a token.
func (w *watcher) metrics(out *metrics.Scrape) {
	for _, d := range w.disks.Get() {
		out.Set(usedMetric, d.Ratio(), d.Name)
		out.Set(sizeMetric, float64(d.Size), d.Name)
		if least, _ := d.growth(); least > 0 {
			out.Set(fullInMetric, float64(d.Size-d.Used)/least, d.Name)
		}
	}
	if claims := w.claims.Get(); len(claims) > 0 {
		fullest := slices.MaxFunc(claims, func(a, b addon.Usage) int {
			return cmp.Or(cmp.Compare(a.Ratio(), b.Ratio()), cmp.Compare(a.Size, b.Size))
		})
		out.Set(claimUsedMetric, fullest.Ratio())
		out.Set(claimSizeMetric, float64(fullest.Size))
	}
}
