package hardware

import (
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

// fixture is a /sys that a test can change while a part reads it.
type fixture struct {
	files watch.Value[map[string]*fstest.MapFile]
}

// write takes words of the form NAME=TEXT, in which a plus is a space.
func (f *fixture) write(dir, files string) *fixture {
	for file := range strings.FieldsSeq(files) {
		name, text, _ := strings.Cut(file, "=")
		watch.Put(&f.files, dir+"/"+name, &fstest.MapFile{Data: []byte(strings.NewReplacer("+", " ", "|", "\n").Replace(text) + "\n")})
	}
	return f
}

func (f *fixture) Open(name string) (fs.File, error) { return fstest.MapFS(f.files.Get()).Open(name) }

func (f *fixture) ReadLink(name string) (string, error) {
	return fstest.MapFS(f.files.Get()).ReadLink(name)
}

func (f *fixture) Lstat(name string) (fs.FileInfo, error) {
	return fstest.MapFS(f.files.Get()).Lstat(name)
}

const (
	zone = "class/thermal/thermal_zone"
	chip = "class/hwmon/hwmon"
)

func TestWhichSensorsCountAndTheirLimits(t *testing.T) {
	for name, c := range map[string]struct {
		sys  *fixture
		want []temperature
	}{
		"a VM": {new(fixture), nil},
		"a Pi": {new(fixture).
			write(zone+"0", "type=cpu-thermal temp=51540 trip_point_0_type=critical trip_point_0_temp=110000").
			write(chip+"0", "name=cpu_thermal temp1_input=51540"),
			[]temperature{{"cpu-thermal", 51.54, 80}}},
		"an Intel PC": {new(fixture).
			write(zone+"0", "type=acpitz temp=27800 trip_point_0_type=critical trip_point_0_temp=119000 trip_point_1_type=active trip_point_1_temp=55000").
			write(zone+"1", "type=acpitz temp=30000 trip_point_0_type=critical trip_point_0_temp=-274000 trip_point_1_type=hot trip_point_1_temp=95000").
			write(zone+"2", "type=iwlwifi_1").
			write(chip+"0", "name=nvme temp1_input=40000 temp1_crit=84850").
			write(chip+"1", "name=drivetemp temp1_input=33000").
			write(chip+"2", "name=nct6775 temp1_input=127000 temp1_crit=100000").
			write(chip+"3", "name=coretemp temp1_input=48000 temp1_crit=100000 temp10_input=45000 temp2_input=44000"),
			[]temperature{{"acpitz", 27.8, 109}, {"acpitz-2", 30, 85}, {"coretemp", 48, 90}}},
		"a Ryzen, which tells no limit": {new(fixture).write(chip+"0", "name=k10temp temp1_input=95000 temp1_max=70000"), []temperature{{"k10temp", 95, 0}}},
	} {
		sys := sysfs{c.sys}
		if got := sys.temperatures(sys.sensors()); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyLastingHeatWarns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board health.Board
		sys := new(fixture).write(chip+"0", "name=k10temp temp1_input=60000")
		w := &heatWatcher{sys: sysfs{sys}, health: board.Reporter()}
		watchtest.Run(t, w.Run)
		synctest.Wait()
		sys.write(zone+"0", "type=cpu-thermal trip_point_0_type=critical trip_point_0_temp=90000")
		for _, step := range []struct {
			celsius string
			lasts   time.Duration
			code    health.Code
		}{
			{"79", time.Hour, ""},
			{"84", 90 * time.Second, ""},
			{"70", 20 * time.Second, ""},
			{"84", 90 * time.Second, ""},
			{"82", time.Minute, health.Overheating},
			{"77", time.Hour, health.Overheating},
			{"65", 9 * time.Minute, health.Overheating},
			{"65", 2 * time.Minute, ""},
		} {
			sys.write(zone+"0", "temp="+step.celsius+"000")
			watchtest.Pass(step.lasts)
			watchtest.Expect(t, &board, step.code, map[health.Code]string{health.Overheating: "cpu-thermal has reached 80 °C"}[step.code])
		}
		if got := w.hottest.Get(); got != 65 {
			t.Errorf("the hottest is %v", got)
		}
		metricstest.Expect(t, w.metrics,
			`temperature_celsius{sensor="cpu-thermal"} 65`, `temperature_celsius{sensor="k10temp"} 60`, `temperature_limit_celsius{sensor="cpu-thermal"} 80`)
	})
}
