// Package installer puts the system that it runs from, and a seed, on one of the machine's disks.
package installer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
)

const (
	sectorSize = 512
	// leastSize is that of the image.
	leastSize = 4 << 30
)

// disk is one of the machine's, and not the installer's own.
type disk struct {
	blockdev.Device
	// holds is empty if nothing would be lost with it.
	holds string
}

func (d disk) hasNodeinit() bool {
	return slices.ContainsFunc(d.Children, func(p blockdev.Device) bool { return p.PartLabel == "nodeinit-seed" })
}

// unfit says why the system cannot go there.
func (d disk) unfit() string {
	switch {
	case d.Size < leastSize:
		return "is too small"
	case d.SectorSize != sectorSize:
		return fmt.Sprintf("has sectors of %d bytes, and the system needs those of %d", d.SectorSize, sectorSize)
	case d.ReadOnly:
		return "is write-protected"
	}
	return ""
}

func (d disk) describe() string {
	state := "is blank"
	if d.hasNodeinit() {
		state = "holds nodeinit"
	} else if d.holds != "" {
		state = "holds " + d.holds
	}
	return d.String() + " " + cmp.Or(d.unfit(), state)
}

func only(disks []disk, keep func(disk) bool) []disk {
	return slices.DeleteFunc(slices.Clone(disks), func(d disk) bool { return !keep(d) })
}

// choose returns the disk to install on, or else why a person has to say.
func choose(disks []disk, c config.Config) (_ disk, obstacle string) {
	if installed := only(disks, disk.hasNodeinit); len(installed) > 0 {
		return disk{}, "nodeinit is already on " + installed[0].Name + ": take the installer out, and reboot"
	}
	if c.Install.Disk != (config.DiskMatch{}) {
		return chooseNamed(disks, c.Install)
	}
	blank := only(disks, func(d disk) bool {
		forVolumes := slices.ContainsFunc(c.Disks, func(listed config.Disk) bool { return listed.Match.Fits(d.Identity()) })
		return d.holds == "" && d.unfit() == "" && !d.Removable && d.Bus != "usb" && !forVolumes
	})
	switch len(blank) {
	case 0:
		return disk{}, "no built-in disk is blank: name one under `install` in the seed, with `erase: true`"
	case 1:
		return blank[0], ""
	}
	return disk{}, "several disks are blank: name one under `install` in the seed"
}

func chooseNamed(disks []disk, install config.Install) (_ disk, obstacle string) {
	switch named := only(disks, func(d disk) bool { return install.Disk.Fits(d.Identity()) }); {
	case len(named) == 0:
		return disk{}, fmt.Sprintf("there is no disk with %s, which the seed names under `install`", install.Disk)
	case len(named) > 1:
		return disk{}, fmt.Sprintf("several disks have %s: name one by its serial under `install` in the seed", install.Disk)
	case named[0].unfit() != "":
		return disk{}, "the seed's disk " + named[0].describe()
	case named[0].holds != "" && !install.Erase:
		return disk{}, "the seed's disk " + named[0].describe() + ": add `erase: true` under `install` to lose that"
	default:
		return named[0], ""
	}
}
