package filling

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	// A trend is growth in each of so many spans. One large pull or restore is therefore none.
	spans, marksPerSpan = 4, 6
	markPeriod          = 10 * time.Minute
	// horizon is how soon a trend must fill the disk to begin a warning. That ends at twice as long.
	horizon = 24 * time.Hour
)

// mark is what a disk held at one time.
type mark struct {
	at   time.Time
	used int64
}

// disk is what is known of the data partition or of a second disk.
type disk struct {
	addon.Usage
	// second is false of the data partition.
	second bool
	// marks are markPeriod apart, with the oldest first.
	marks                  []mark
	full, growing, crowded bool
}

// after takes in a measurement. The inodes are zero on a file system that has no limit on them.
func (d disk) after(now time.Time, bytes, inodes addon.Usage) disk {
	d.Usage, d.full, d.crowded = bytes, nearlyFull(bytes, d.full), nearlyFull(inodes, d.crowded)
	if len(d.marks) == 0 || now.Sub(d.marks[len(d.marks)-1].at) >= markPeriod {
		d.marks = append(slices.Clone(d.marks[max(0, len(d.marks)-spans*marksPerSpan):]), mark{now, bytes.Used})
	}
	least, mean := d.growth()
	room := float64(d.Size - d.Used)
	d.growing = room < least*horizon.Seconds() || d.growing && room < mean*2*horizon.Seconds()
	return d
}

// growth is in bytes a second: that of the slowest span, and that of all. It is zero until all spans have passed.
func (d disk) growth() (least, mean float64) {
	if len(d.marks) <= spans*marksPerSpan {
		return 0, 0
	}
	rate := func(from, to mark) float64 { return float64(to.used-from.used) / to.at.Sub(from.at).Seconds() }
	mean = rate(d.marks[0], d.marks[len(d.marks)-1])
	least = mean
	for i := 0; i+marksPerSpan < len(d.marks); i += marksPerSpan {
		least = min(least, rate(d.marks[i], d.marks[i+marksPerSpan]))
	}
	return least, mean
}

// trouble has no figure that moves, since each change of a cause is logged and sent on.
func (d disk) trouble() string {
	name := "the data partition"
	if d.second {
		name = "the disk /dev/" + d.Name
	}
	name = fmt.Sprintf("%s (%s)", name, humanize.IBytes(uint64(d.Size)))
	switch {
	case d.full:
		return name + " is nearly full"
	case d.crowded:
		return name + " has nearly as many files as it can hold"
	case d.growing:
		return name + " has been filling for hours, and at that pace is full within two days"
	}
	return ""
}

func disksCondition(disks []disk) health.Condition {
	var causes []string
	for _, d := range disks {
		if cause := d.trouble(); cause != "" {
			causes = append(causes, cause)
		}
	}
	if len(causes) == 0 {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.DiskFilling, Cause: strings.Join(causes, "; "),
		Remedy: "`nodeinit volume list` and `nodeinit image list` show what takes the room. Delete some of it, or give the machine a second disk under `disks`.",
	}
}
