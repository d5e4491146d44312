// Package hardware warns of heat, of a Raspberry Pi's low voltage, and of disks that are worn or failing.
package hardware

import (
	"fmt"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	// A build or an upgrade may be hot for less than hotFor. The warning ends after coolFor at coolBy degrees below the limit.
	hotFor, coolFor = 2 * time.Minute, 10 * time.Minute
	coolBy          = 5
)

// temperature is one reading of a sensor. A limit of zero is none.
type temperature struct {
	sensor         string
	celsius, limit float64
}

// heat follows all of a machine's sensors.
type heat struct {
	// warned is the reading that began the warning, and zero without one.
	warned temperature
	// since is when the readings began to speak against the present state.
	since time.Time
}

func (h heat) after(now time.Time, readings []temperature) heat {
	warning, margin, patience := h.warned != temperature{}, 0.0, hotFor
	if warning {
		margin, patience = coolBy, coolFor
	}
	var hot temperature
	for _, r := range readings {
		if r.limit > 0 && r.celsius >= r.limit-margin {
			hot = r
			break
		}
	}
	switch {
	case warning == (hot != temperature{}):
		h.since = time.Time{}
	case h.since.IsZero():
		h.since = now
	case now.Sub(h.since) >= patience:
		return heat{warned: hot}
	}
	return h
}

func (h heat) condition() health.Condition {
	if h.warned == (temperature{}) {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.Overheating,
		Cause:  health.Printable(fmt.Sprintf("the sensor %s has reached %.0f °C, near which the machine slows down or switches off", h.warned.sensor, h.warned.limit)),
		Remedy: "Clear its vents, give it a heat sink or a fan, or move pods to another node.",
	}
}
