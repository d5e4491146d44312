package filling

import (
	"testing"
	"testing/synctest"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
)

// percents are how full all of a node's things are.
type percents struct{ data, inodes, second, claim int64 }

type fakeVolumes struct{ watch.Value[percents] }

func (f *fakeVolumes) DataPartition() (addon.Usage, error) {
	return addon.Usage{Name: "data", Used: f.Get().data, Size: 100}, nil
}

func (f *fakeVolumes) SecondDisks() []addon.Usage {
	return []addon.Usage{{Name: "sdb", Used: 2 * f.Get().second, Size: 200}}
}

func (f *fakeVolumes) Claims() []addon.Usage {
	return []addon.Usage{{Name: "shop/logs", Used: 500, Size: 5000}, {Name: "shop/db", Used: f.Get().claim, Size: 100}}
}

func TestWarningsComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board health.Board
		var node fakeVolumes
		w := &watcher{
			volumes: &node, inodes: func() addon.Usage { return addon.Usage{Used: node.Get().inodes, Size: 100} },
			diskHealth: board.Reporter(), claimHealth: board.Reporter(),
		}
		watchtest.Run(t, w.Run)
		for _, step := range []struct {
			percents
			code  health.Code
			cause string
		}{
			{percents{88, 88, 88, 88}, "", ""},
			{percents{claim: 91}, health.VolumeFilling, "the claim shop/db is"},
			{percents{claim: 88}, health.VolumeFilling, "the claim shop/db is"},
			{percents{data: 91}, health.DiskFilling, "the data partition (100 B) is nearly full"},
			{percents{data: 88}, health.DiskFilling, "the data partition"},
			{percents{inodes: 91}, health.DiskFilling, "as many files"},
			{percents{second: 91}, health.DiskFilling, "the disk /dev/sdb"},
			{percents{data: 10, second: 20, claim: 30}, "", ""},
		} {
			node.Set(step.percents)
			watchtest.Pass(checkPeriod)
			watchtest.Expect(t, &board, step.code, step.cause)
		}
		metricstest.Expect(t, w.metrics,
			`filesystem_size_bytes{disk="data"} 100`, `filesystem_size_bytes{disk="sdb"} 200`,
			`filesystem_used_ratio{disk="data"} 0.1`, `filesystem_used_ratio{disk="sdb"} 0.2`,
			`fullest_volume_size_bytes 100`, `fullest_volume_used_ratio 0.3`,
		)
	})
}
