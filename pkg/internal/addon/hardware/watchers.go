package hardware

import (
	"context"
	"log/slog"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
)

const (
	heatPeriod = 10 * time.Second
	// alarmPeriod is half of the two seconds for which the kernel shows an alarm.
	alarmPeriod = time.Second
	// firmwarePeriod misses no drop, since the firmware remembers it.
	firmwarePeriod = 10 * time.Second
	staleAfter     = 6 * firmwarePeriod
	diskPeriod     = time.Minute
	// searchPeriod is how soon a sensor is found whose driver has loaded late.
	searchPeriod = time.Minute
)

var (
	celsiusMetric = metrics.NewGauge("temperature_celsius", "A sensor's temperature.", "sensor")
	limitMetric   = metrics.NewGauge("temperature_limit_celsius", "The temperature at which a sensor counts as overheating.", "sensor")
	lowMetric     = metrics.NewGauge("low_voltage", "Whether a Raspberry Pi's supply is too low now.")
	dropsMetric   = metrics.NewGauge("low_voltage_drops", "How often that has begun since the daemon started.")
	wearMetric    = metrics.NewGauge("disk_wear_ratio", "The share of its rated writes that a disk has used.", "device")
	errorsMetric  = metrics.NewGauge("disk_errors", "The errors that a disk and its file system have counted.", "device")
	failingMetric = metrics.NewGauge("disk_failing", "Whether a disk or its file system counts as failing.", "device")
)

type heatWatcher struct {
	sys    sysfs
	health *health.Reporter

	readings watch.Value[[]temperature]
	hottest  watch.Value[float64]
}

// Run reads the sensors until ctx ends.
func (w *heatWatcher) Run(ctx context.Context) error {
	var (
		state    heat
		sensors  []sensor
		searched time.Time
	)
	for live := true; live; live = watch.Wait(ctx, heatPeriod) {
		if time.Since(searched) >= searchPeriod {
			sensors, searched = w.sys.sensors(), time.Now()
		}
		readings, hottest := w.sys.temperatures(sensors), 0.0
		for _, r := range readings {
			hottest = max(hottest, r.celsius)
		}
		w.readings.Set(readings)
		w.hottest.Set(hottest)
		state = state.after(time.Now(), readings)
		w.health.Set(state.condition())
	}
	return nil
}

func (w *heatWatcher) metrics(out *metrics.Scrape) {
	for _, r := range w.readings.Get() {
		if out.Set(celsiusMetric, r.celsius, r.sensor); r.limit > 0 {
			out.Set(limitMetric, r.limit, r.sensor)
		}
	}
}

type voltageWatcher struct {
	sys sysfs
	// firmware returns the answer to a general command. It may never return.
	firmware func(command string) ([]byte, error)
	health   *health.Reporter

	supply watch.Value[supply]
}

// Run follows the supply until ctx ends, if the machine tells of it.
func (w *voltageWatcher) Run(ctx context.Context) error {
	// Nothing waits for this, since the driver waits for a hung firmware without a timeout.
	go w.read(ctx)
	for {
		s, changed := w.supply.Watch()
		w.health.Set(s.condition(time.Now()))
		if !watch.Wait(ctx, searchPeriod, changed) {
			return nil
		}
	}
}

func (w *voltageWatcher) read(ctx context.Context) {
	var (
		alarm  string
		warned bool
	)
	for period := time.Duration(0); watch.Wait(ctx, period); {
		if alarm == "" {
			alarm = w.sys.voltageAlarm()
		}
		switch {
		case alarm != "": // Its driver clears the sticky bit, so asking the firmware beside it would miss drops.
			low := w.sys.number(alarm) == 1
			w.record(voltage{low: low, dropped: low})
			period = alarmPeriod
		case w.sys.hasVCHIQ():
			err := w.ask()
			if err != nil && !warned {
				slog.Warn("cannot ask the Pi's firmware for low voltage", "error", err)
			}
			period, warned = firmwarePeriod, err != nil
		default:
			period = searchPeriod
		}
	}
}

func (w *voltageWatcher) ask() error {
	answer, err := w.firmware(getThrottled)
	if err != nil {
		return err
	}
	v, err := parseThrottled(answer)
	if err == nil {
		w.record(v)
	}
	return err
}

func (w *voltageWatcher) record(v voltage) { w.supply.Set(w.supply.Get().after(time.Now(), v)) }

func (w *voltageWatcher) metrics(out *metrics.Scrape) {
	// An old reading would pass for a good supply.
	if s := w.supply.Get(); time.Since(s.readAt) < staleAfter {
		out.Flag(lowMetric, s.low)
		out.Set(dropsMetric, float64(s.drops))
	}
}

type diskWatcher struct {
	survey survey
	// node returns the node's name, for a remedy.
	node          func() string
	worn, failing *health.Reporter

	devices watch.Value[devices]
}

// Run asks the disks until ctx ends.
func (w *diskWatcher) Run(ctx context.Context) error {
	for live := true; live; live = watch.Wait(ctx, diskPeriod) {
		now := time.Now()
		all := w.devices.Get().after(now, w.survey.take(ctx, now))
		w.devices.Set(all)
		w.worn.Set(all.worn())
		w.failing.Set(all.failing(now, w.node()))
	}
	return nil
}

func (w *diskWatcher) metrics(out *metrics.Scrape) {
	for name, d := range w.devices.Get() {
		out.Set(errorsMetric, float64(d.errors+d.fileErrors), name)
		out.Flag(failingMetric, d.failure(time.Now()) != "", name)
		if d.rated {
			out.Set(wearMetric, d.wear, name)
		}
	}
}
