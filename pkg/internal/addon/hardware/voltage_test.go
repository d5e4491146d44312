package hardware

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
)

const status = "\x00\x00\x00\x00"

func withVCHIQ() *fixture { return new(fixture).write("class/misc/vchiq", "dev=10:258") }

func TestWhatTheFirmwaresAnswersMean(t *testing.T) {
	for text, want := range map[string]voltage{
		"throttled=0x0\x00":         {},
		"throttled=0xe000e\x00":     {}, // Only heat.
		"throttled=0x50000\x00rest": {dropped: true},
		"throttled=0x50005\n":       {low: true, dropped: true},
		"throttled=0x1":             {low: true, dropped: true},
	} {
		if got, err := parseThrottled([]byte(status + text)); got != want || err != nil {
			t.Errorf("%q: got %+v, %v, want %+v", text, got, err, want)
		}
	}
	for _, answer := range []string{"", "\x00", status, status + "50005", status + "throttled=0x", status + `error=1 error_msg="Command not registered"`} {
		if got, err := parseThrottled([]byte(answer)); err == nil {
			t.Errorf("%q: got %+v", answer, got)
		}
	}
}

func TestEachDropBetweenTwoQuestionsCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			board           health.Board
			dropped, broken atomic.Bool
		)
		w := &voltageWatcher{sys: sysfs{withVCHIQ()}, health: board.Reporter(), firmware: func(command string) ([]byte, error) {
			if broken.Load() {
				return nil, errors.New("no answer")
			}
			if dropped.Load() {
				dropped.Store(command == "get_throttled")
				return []byte(status + "throttled=0x50000"), nil
			}
			return []byte(status + "throttled=0x0"), nil
		}}
		watchtest.Run(t, w.Run)
		watchtest.Pass(time.Second)
		watchtest.Expect(t, &board, "", "")
		metricstest.Expect(t, w.metrics, "low_voltage 0", "low_voltage_drops 0")

		for range 2 {
			dropped.Store(true)
			watchtest.Pass(firmwarePeriod)
			watchtest.Expect(t, &board, health.LowVoltage, "too low")
			watchtest.Pass(voltageHold - time.Minute)
			watchtest.Expect(t, &board, health.LowVoltage, "too low")
		}
		watchtest.Pass(2 * time.Minute)
		watchtest.Expect(t, &board, "", "")

		broken.Store(true)
		watchtest.Pass(2 * staleAfter)
		metricstest.Expect(t, w.metrics)
		broken.Store(false)
		watchtest.Pass(firmwarePeriod)
		metricstest.Expect(t, w.metrics, "low_voltage 0", "low_voltage_drops 2")
	})
}

func TestAHungFirmwareHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			board health.Board
			calls atomic.Int32
		)
		hung := make(chan struct{})
		defer close(hung)
		w := &voltageWatcher{sys: sysfs{withVCHIQ()}, health: board.Reporter(), firmware: func(string) ([]byte, error) {
			if calls.Add(1) > 1 {
				<-hung
			}
			return []byte(status + "throttled=0x50005"), nil
		}}
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- w.Run(ctx) }()
		watchtest.Pass(time.Second)
		metricstest.Expect(t, w.metrics, "low_voltage 1", "low_voltage_drops 1")

		watchtest.Pass(voltageHold + 2*time.Minute)
		watchtest.Expect(t, &board, "", "")
		metricstest.Expect(t, w.metrics)
		stop()
		if err := <-ended; err != nil || calls.Load() != 2 {
			t.Errorf("ended with %v after %d calls", err, calls.Load())
		}
	})
}

func TestTheFirmwareIsLeftAlone(t *testing.T) {
	for name, sys := range map[string]*fixture{
		"on a PC":                    new(fixture).write("class/misc/kvm", "dev=10:232"),
		"beside the kernel's driver": withVCHIQ().write(chip+"0", "name=rpi_volt in0_lcrit_alarm=0"),
	} {
		synctest.Test(t, func(t *testing.T) {
			w := &voltageWatcher{sys: sysfs{sys}, health: new(health.Board).Reporter(), firmware: func(string) ([]byte, error) {
				t.Errorf("it was asked %s", name)
				return nil, errors.ErrUnsupported
			}}
			watchtest.Run(t, w.Run)
			watchtest.Pass(2 * searchPeriod)
		})
	}
}

func TestTheKernelsAlarmIsRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board health.Board
		sys := new(fixture).write(chip+"0", "name=ina219 in0_lcrit_alarm=1")
		w := &voltageWatcher{sys: sysfs{sys}, health: board.Reporter()}
		watchtest.Run(t, w.Run)
		synctest.Wait()
		metricstest.Expect(t, w.metrics)
		sys.write(chip+"1", "name=rpi_volt in0_lcrit_alarm=0")
		watchtest.Pass(2*searchPeriod + time.Millisecond)
		watchtest.Expect(t, &board, "", "")

		sys.write(chip+"1", "in0_lcrit_alarm=1")
		watchtest.Pass(2 * time.Second)
		sys.write(chip+"1", "in0_lcrit_alarm=0")
		watchtest.Pass(voltageHold - time.Minute)
		watchtest.Expect(t, &board, health.LowVoltage, "too low")
		metricstest.Expect(t, w.metrics, "low_voltage 0", "low_voltage_drops 1")
		watchtest.Pass(2 * time.Minute)
		watchtest.Expect(t, &board, "", "")
	})
}
