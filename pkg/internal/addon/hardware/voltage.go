package hardware

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

// voltageHold is long, since a weak supply drops only for moments, at the peaks of the load.
const voltageHold = 6 * time.Hour

// supply follows a Pi's alarm.
type supply struct {
	watched, low bool
	drops        int
	lowAt        time.Time
}

func (s supply) after(now time.Time, low bool) supply {
	if low && !s.low {
		s.drops++
	}
	if s.watched, s.low = true, low; low {
		s.lowAt = now
	}
	return s
}

func (s supply) condition(now time.Time) health.Condition {
	if s.drops == 0 || now.Sub(s.lowAt) >= voltageHold {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.LowVoltage,
		Cause:  "the supply's voltage has dropped too low in the last six hours, which slows the Pi down and can damage its data",
		Remedy: "Use a stronger power supply or a shorter cable, and give USB disks a powered hub.",
	}
}
