package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
)

// label marks a file system as a pool.
const label = "nodeinit-volumes"

// handleOf returns what `volume format` takes.
func handleOf(d blockdev.Device) string { return strings.TrimSpace(cmp.Or(d.Serial, d.WWN, d.Model)) }

func isPool(d blockdev.Device) bool { return d.FSType == "btrfs" && d.Label == label && d.UUID != "" }

// choose returns the one disk that an entry of the seed means.
func choose(match config.DiskMatch, disks []blockdev.Device) (blockdev.Device, health.Condition) {
	fitting := slices.DeleteFunc(slices.Clone(disks), func(d blockdev.Device) bool { return !match.Fits(d.Identity()) })
	switch len(fitting) {
	case 1:
		return fitting[0], health.Condition{}
	case 0:
		return blockdev.Device{}, health.Condition{
			Code:   health.DiskMissing,
			Cause:  health.Printable(fmt.Sprintf("the disk for volumes with %s is missing, so the pods of its volumes wait; the machine has %s", match, listDisks(disks))),
			Remedy: "Check the disk's cable and power. If it is another disk, or this machine has none, correct `disks` with `nodeinit apply --machine`.",
		}
	}
	return blockdev.Device{}, unusable(fmt.Sprintf("%s fits several disks: %s", match, listDisks(fitting)), "Name one by its serial, with `nodeinit apply --machine`.")
}

func listDisks(disks []blockdev.Device) string {
	var names []string
	for _, d := range disks[:min(len(disks), 8)] {
		names = append(names, d.String())
	}
	return cmp.Or(strings.Join(names, ", "), "no disk that it can see")
}

func unusable(cause, remedy string) health.Condition {
	return health.Condition{Code: health.DiskUnusable, Cause: health.Printable(cause), Remedy: health.Printable(remedy)}
}
