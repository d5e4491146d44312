package hardware

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
)

func nvme(warning, used, errors int) string {
	return fmt.Sprintf(`{"smart_status":{"passed":%t},"nvme_smart_health_information_log":{"critical_warning":%d,"percentage_used":%d,"media_errors":%d}}`,
		warning == 0, warning, used, errors)
}

func ata(passed bool, rows ...string) string {
	return fmt.Sprintf(`{"smart_status":{"passed":%t},"ata_smart_attributes":{"revision":1,"table":[%s]}}`, passed, strings.Join(rows, ","))
}

func row(id int, name string, value, raw int) string {
	return fmt.Sprintf(`{"id":%d,"name":%q,"value":%d,"thresh":0,"raw":{"value":%d,"string":"%[4]d"}}`, id, name, value, raw)
}

func TestWhatSMARTSays(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want diagnosis
	}{
		"no smartctl":        {"", diagnosis{}},
		"asleep":             {`{"smartctl":{"messages":[{"string":"Device is in STANDBY mode, exit(2)"}],"exit_status":2}}`, diagnosis{}},
		"NVMe":               {nvme(0, 12, 3), diagnosis{answered: true, rated: true, wear: 0.12, errors: 3}},
		"NVMe that is warm":  {nvme(2, 0, 0), diagnosis{answered: true, rated: true}},
		"NVMe out of spares": {nvme(1, 130, 0), diagnosis{answered: true, rated: true, wear: 1.3, failing: ownVerdict}},
		"an SSD": {
			ata(true, row(5, "Reallocated_Sector_Ct", 99, 2), row(9, "Power_On_Hours", 5, 40000), row(177, "Wear_Leveling_Count", 8, 2900), row(187, "Reported_Uncorrect", 100, 1)),
			diagnosis{answered: true, rated: true, wear: 0.92, errors: 3},
		},
		"marks that mean something else": {
			ata(true, row(230, "Media_Wearout_Indicator", 1, 0), row(231, "Temperature_Celsius", 5, 30), row(233, "Media_Wearout_Indicator", 0, 0)),
			diagnosis{answered: true},
		},
		"bad sectors":     {ata(true, row(198, "Offline_Uncorrectable", 100, 8)), diagnosis{answered: true, errors: 8, failing: "has sectors that cannot be read"}},
		"its own verdict": {ata(false), diagnosis{answered: true, failing: ownVerdict}},
	} {
		if got := parseSMART(c.text); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestWhatSysfsSays(t *testing.T) {
	const card, ext4 = "block/mmcblk0/device", "fs/ext4/mmcblk0p7"
	for name, c := range map[string]struct{ dir, files, worn, failing string }{
		"an SD card":          {card, "type=SD", "", ""},
		"an eMMC at 80%":      {card, "life_time=0x01+0x09 pre_eol_info=0x01", "", ""},
		"an eMMC at 90%":      {card, "life_time=0x0a+0x02 pre_eol_info=0x01", "/dev/mmcblk0 has used at least 90%", ""},
		"few spare blocks":    {card, "life_time=0x00+0x00 pre_eol_info=0x02", "most of its spare blocks", ""},
		"no spare blocks":     {card, "life_time=0x01+0x01 pre_eol_info=0x03", "", "/dev/mmcblk0 has almost no spare"},
		"a sound file system": {ext4, "errors_count=0", "", ""},
		"a damaged one":       {ext4, "errors_count=2", "", "/dev/mmcblk0p7 has errors"},
		"somebody else's":     {"fs/ext4/sdz1", "errors_count=2", "", ""},
	} {
		sys, now := sysfs{new(fixture).write(c.dir, c.files)}, time.Now()
		s := survey{sys: sys, hardware: sys, mounted: func() []string { return []string{"mmcblk0p7"} }}
		all := devices{}.after(now, s.take(t.Context(), now))
		for _, pair := range [][2]string{{all.worn().Cause, c.worn}, {all.failing(now, "n1").Cause, c.failing}} {
			if got, want := pair[0], pair[1]; (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	}
}

func TestOnlyOwnDisksThatAreAwakeAreAskedAndRarely(t *testing.T) {
	for _, inContainer := range []bool{false, true} {
		sys := new(fixture)
		watch.Put(&sys.files, "block/sdc", &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte("../devices/platform/host3/session1/block/sdc")})
		var asked []string
		s := survey{sys: sysfs{sys}, hardware: sysfs{sys}, mounted: func() []string { return nil }, smartctl: func(_ context.Context, disk string) string {
			asked = append(asked, disk)
			return ""
		}}
		want := []string{"nvme0n1", "sda", "nvme0n1", "sda"}
		if inContainer {
			s.hardware, want = sysfs{fstest.MapFS{}}, nil
		}
		for minute := range 90 {
			for _, busy := range []string{"block/sda", "block/nvme0n1", "block/loop0", "devices/platform/host3/session1/block/sdc"} {
				sys.write(busy, fmt.Sprintf("stat=5+0+40+1+7+0+%d+9+0+3+3", minute))
			}
			sys.write("block/sdb", "stat=5+0+40+1+7+0+56+9+0+3+3")
			s.take(t.Context(), time.Unix(int64(60*minute), 0))
		}
		if !slices.Equal(asked, want) {
			t.Errorf("in a container: %t; asked %v, want %v", inContainer, asked, want)
		}
	}
}

func TestOldErrorsAreNoNewsAndNewOnesLastAWeek(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board health.Board
		var answer watch.Value[string]
		answer.Set(nvme(0, 10, 4))
		sys := new(fixture).write("fs/btrfs/0a1b", "devices/nvme0n1/size=9 devinfo/1/error_stats=write_errs+7|read_errs+0|corruption_errs+0")
		rounds := 0
		w := &diskWatcher{node: func() string { return "n1" }, worn: board.Reporter(), failing: board.Reporter(), survey: survey{
			sys: sysfs{sys}, hardware: sysfs{sys}, smartctl: func(context.Context, string) string { return answer.Get() },
			mounted: func() []string {
				rounds++
				sys.write("block/nvme0n1", fmt.Sprintf("stat=1+0+%d+0+0+0+0", rounds))
				return []string{"nvme0n1"}
			},
		}}
		watchtest.Run(t, w.Run)
		watchtest.Pass(2 * smartPeriod)
		watchtest.Expect(t, &board, "", "")
		metricstest.Expect(t, w.metrics, `disk_errors{device="nvme0n1"} 11`, `disk_failing{device="nvme0n1"} 0`, `disk_wear_ratio{device="nvme0n1"} 0.1`)

		sys.write("fs/btrfs/0a1b", "devinfo/1/error_stats=write_errs+7|read_errs+0|corruption_errs+1")
		watchtest.Pass(errorHold - time.Hour)
		watchtest.Expect(t, &board, health.DiskFailing, "/dev/nvme0n1 has had new errors")
		watchtest.Pass(2 * time.Hour)
		watchtest.Expect(t, &board, "", "")

		answer.Set(nvme(0, 10, 5))
		watchtest.Pass(smartPeriod)
		watchtest.Expect(t, &board, health.DiskFailing, "new errors")
		answer.Set("") // It sleeps, and its last answer stands.
		watchtest.Pass(smartPeriod)
		metricstest.Expect(t, w.metrics, `disk_errors{device="nvme0n1"} 13`, `disk_failing{device="nvme0n1"} 1`, `disk_wear_ratio{device="nvme0n1"} 0.1`)
	})
}
