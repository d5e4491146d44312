package hardware

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	// voltageHold is long, since a weak supply drops only for moments, at the peaks of the load.
	voltageHold = 6 * time.Hour
	// getThrottled has an argument, which clears the sticky bits. Without it they would tell only of the first drop since the boot.
	getThrottled = "get_throttled 0xffff"
)

// voltage is one reading of a Pi's supply.
type voltage struct {
	// low is true of this moment, and dropped of any since the reading before.
	low, dropped bool
}

// parseThrottled takes the firmware's answer: a status of four bytes, then a C string that also tells of any error.
func parseThrottled(answer []byte) (voltage, error) {
	const statusSize, lowBit, stickyBit = 4, 1 << 0, 1 << 16
	text, _, _ := strings.Cut(string(answer[min(statusSize, len(answer)):]), "\x00")
	digits, found := strings.CutPrefix(strings.TrimSpace(text), "throttled=0x")
	bits, err := strconv.ParseUint(digits, 16, 32)
	if !found || err != nil {
		return voltage{}, fmt.Errorf("unexpected answer %q", text)
	}
	return voltage{low: bits&lowBit != 0, dropped: bits&(lowBit|stickyBit) != 0}, nil
}

// supply follows the readings.
type supply struct {
	voltage
	// drops counts readings in a row as one, since one drop can span them.
	drops         int
	readAt, lowAt time.Time
}

func (s supply) after(now time.Time, v voltage) supply {
	if v.dropped && !s.dropped {
		s.drops++
	}
	if s.voltage, s.readAt = v, now; v.dropped {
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
