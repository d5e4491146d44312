package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

// label marks a file system as a pool.
const label = "nodeinit-volumes"

// device is a block device, as lsblk describes it.
type device struct {
	Name, Type         string
	Serial, WWN, Model string
	Size               int64
	Label, UUID        string
	FSType             string
	Mountpoints        []string
	Children           []device
}

func (d device) identity() config.DiskMatch {
	return config.DiskMatch{Serial: d.Serial, WWN: d.WWN, Model: d.Model}
}

// handle is what `volume format` takes.
func (d device) handle() string { return strings.TrimSpace(cmp.Or(d.Serial, d.WWN, d.Model)) }

func (d device) String() string {
	return fmt.Sprintf("%s (%s)", d.Name, strings.TrimSuffix(humanize.IBytes(uint64(d.Size))+", "+d.identity().String(), ", "))
}

// inUse is true of the boot disk too.
func (d device) inUse() bool {
	return slices.ContainsFunc(d.Mountpoints, func(point string) bool { return point != "" }) ||
		slices.ContainsFunc(d.Children, func(child device) bool { return child.Type != "part" || child.inUse() })
}

func (d device) isPool() bool { return d.FSType == "btrfs" && d.Label == label && d.UUID != "" }

// holds says what keeps a disk from being formatted unasked, if anything does.
func (d device) holds(blank bool) string {
	switch {
	case len(d.Children) > 0:
		return "partitions"
	case d.FSType != "":
		return d.FSType
	case !blank:
		return "data of an unknown kind"
	}
	return ""
}

// choose returns the one disk that an entry of the seed means.
func choose(match config.DiskMatch, disks []device) (device, health.Condition) {
	fitting := slices.DeleteFunc(slices.Clone(disks), func(d device) bool { return !match.Fits(d.identity()) })
	switch len(fitting) {
	case 1:
		return fitting[0], health.Condition{}
	case 0:
		return device{}, health.Condition{
			Code:   health.DiskMissing,
			Cause:  health.Printable(fmt.Sprintf("the disk for volumes with %s is missing, so the pods of its volumes wait; the machine has %s", match, listDisks(disks))),
			Remedy: "Check the disk's cable and power. If it is another disk, or this machine has none, correct `disks` with `nodeinit apply --machine`.",
		}
	}
	return device{}, unusable(fmt.Sprintf("%s fits several disks: %s", match, listDisks(fitting)), "Name one by its serial, with `nodeinit apply --machine`.")
}

func listDisks(disks []device) string {
	var names []string
	for _, d := range disks[:min(len(disks), 8)] {
		names = append(names, d.String())
	}
	return cmp.Or(strings.Join(names, ", "), "no disk that it can see")
}

func unusable(cause, remedy string) health.Condition {
	return health.Condition{Code: health.DiskUnusable, Cause: health.Printable(cause), Remedy: health.Printable(remedy)}
}
