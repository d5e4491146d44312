package hardware

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// criticalMargin is how far below the point of switching off a sensor's limit is.
	criticalMargin = 10
	// boardLimit is where a Pi's firmware begins to slow it down, which no trip point tells.
	boardLimit = 80
	// Firmware gives absurd figures for what it lacks.
	leastTrip, mostCelsius = 50, 150
)

// cpuChips are the drivers in hwmon that are read. Reading a disk's or a GPU's could wake it, and a mainboard's has inputs that lead nowhere.
var cpuChips = []string{"coretemp", "k10temp", "k8temp", "via_cputemp"}

// sensor is a file with a temperature. A limit of zero is none.
type sensor struct {
	name, file string
	limit      float64
}

func (s sysfs) celsius(name string) float64 { return float64(s.number(name)) / 1000 }

func lower(limit, other float64) float64 {
	if limit == 0 {
		return other
	}
	return min(limit, other)
}

// limitBelow takes the files of the points at which the machine stops.
func (s sysfs) limitBelow(trips ...string) (limit float64) {
	for _, file := range trips {
		if trip := s.celsius(file); trip >= leastTrip && trip <= mostCelsius {
			limit = lower(limit, trip-criticalMargin)
		}
	}
	return limit
}

func (s sysfs) sensors() (all []sensor) {
	named := map[string]int{}
	add := func(name, file string, limit float64) {
		if named[name]++; named[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, named[name])
		}
		all = append(all, sensor{name, file, limit})
	}
	for _, zone := range s.glob("class/thermal/thermal_zone*") {
		var trips []string
		for _, file := range s.glob(zone + "/trip_point_*_type") {
			// The other kinds start a fan or lower the clock, which is everyday work.
			if kind := s.text(file); kind == "critical" || kind == "hot" {
				trips = append(trips, strings.TrimSuffix(file, "type")+"temp")
			}
		}
		name, limit := s.text(zone+"/type"), s.limitBelow(trips...)
		if name == "cpu-thermal" {
			limit = lower(limit, boardLimit)
		}
		add(name, zone+"/temp", limit)
	}
	for _, chip := range s.glob("class/hwmon/hwmon*") {
		// The first input is that of the whole package.
		if name, inputs := s.text(chip+"/name"), s.glob(chip+"/temp?_input"); slices.Contains(cpuChips, name) && len(inputs) > 0 {
			add(name, inputs[0], s.limitBelow(strings.TrimSuffix(inputs[0], "input")+"crit"))
		}
	}
	return all
}

func (s sysfs) temperatures(sensors []sensor) (readings []temperature) {
	for _, sensor := range sensors {
		if celsius := s.celsius(sensor.file); celsius > 0 && celsius <= mostCelsius {
			readings = append(readings, temperature{sensor.name, celsius, sensor.limit})
		}
	}
	return readings
}

// voltageAlarm returns the file of the driver raspberrypi-hwmon, or nothing. Debian's kernels lack it, but a Pi 5 has no other way to tell.
func (s sysfs) voltageAlarm() string {
	for _, chip := range s.glob("class/hwmon/hwmon*") {
		if s.text(chip+"/name") == "rpi_volt" {
			return chip + "/in0_lcrit_alarm"
		}
	}
	return ""
}

// hasVCHIQ is true only on a Pi, since the driver binds to a node of its device tree.
func (s sysfs) hasVCHIQ() bool { return s.text("class/misc/vchiq/dev") != "" }
