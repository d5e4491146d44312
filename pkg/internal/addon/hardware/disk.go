package hardware

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	wornAt = 0.9
	// errorHold outlasts a week away, and still lets a cable that was once loose be forgotten.
	errorHold = 7 * 24 * time.Hour
)

// diagnosis is what a disk or a file system says of itself.
type diagnosis struct {
	// wear is the share of its rated writes that it has used, if it is rated.
	wear  float64
	rated bool
	// lowOnSpares is true once it has used most of its spare blocks.
	lowOnSpares bool
	// failing says what is wrong with it now, as the rest of a sentence.
	failing string
	// The errors may be those of its whole life, so only their growth is news.
	errors, fileErrors int64
	// answered is true if the disk itself has told its errors.
	answered bool
}

// device is the history of one disk or file system.
type device struct {
	diagnosis
	erredAt time.Time
}

// devices are by the kernel's names.
type devices map[string]device

func (all devices) after(now time.Time, found map[string]diagnosis) devices {
	next := devices{}
	for name, d := range found {
		old, known := all[name]
		if old.answered && d.errors > old.errors || known && d.fileErrors > old.fileErrors {
			old.erredAt = now
		}
		next[name] = device{d, old.erredAt}
	}
	return next
}

func (d device) failure(now time.Time) string {
	if d.failing == "" && !d.erredAt.IsZero() && now.Sub(d.erredAt) < errorHold {
		return "has had new errors in the last week"
	}
	return d.failing
}

func (d device) weariness() string {
	switch {
	case d.wear >= wornAt:
		return fmt.Sprintf("has used at least %.0f%% of the writes that it was made for", 100*wornAt)
	case d.lowOnSpares:
		return "has used most of its spare blocks"
	}
	return ""
}

func (all devices) failing(now time.Time, node string) health.Condition {
	return all.condition(health.DiskFailing, func(d device) string { return d.failure(now) },
		"Take a backup with `nodeinit backup -o FILE`, and read `nodeinit logs "+node+" kernel`. Unless a cable or the power explains it, replace the disk.")
}

func (all devices) worn() health.Condition {
	return all.condition(health.DiskWorn, device.weariness, "It still works. Check that its volumes have backups, and replace it soon.")
}

func (all devices) condition(code health.Code, trouble func(device) string, remedy string) health.Condition {
	var causes []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if cause := trouble(all[name]); cause != "" {
			causes = append(causes, "/dev/"+name+" "+cause)
		}
	}
	if len(causes) == 0 {
		return health.Condition{}
	}
	return health.Condition{Code: code, Cause: health.Printable(strings.Join(causes, "; ")), Remedy: health.Printable(remedy)}
}
