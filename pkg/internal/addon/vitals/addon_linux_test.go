package vitals

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

func TestOneBusyCoreOfFourIsAQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &sampler{began: time.Now()}
		s.measure = func() (reading, error) {
			up := time.Hour + time.Since(s.began)
			return reading{Load: host.Load{Cores: 4, Busy: up, MemoryUsed: 1, Memory: 2, Uptime: up}, diskUsed: 3, disk: 4, celsius: 41}, nil
		}
		watchtest.Run(t, s.Run)
		watchtest.Pass(15 * time.Second)
		got, _ := s.vitals(t.Context(), rpc.Caller{}, nil)
		sample := func(age time.Duration) api.Sample {
			return api.Sample{Age: age, CPU: 0.25, Memory: 0.5, Disk: 0.75, Celsius: 41}
		}
		if !slices.Equal(got.Samples, []api.Sample{sample(14 * time.Second), sample(4 * time.Second)}) ||
			got.Uptime != time.Hour+15*time.Second || got.Cores != 4 || got.MemoryBytes != 2 || got.DiskBytes != 4 {
			t.Errorf("got %+v", got)
		}
	})
}
