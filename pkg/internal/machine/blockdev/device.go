// Package blockdev lists a machine's disks, and tells what they hold.
package blockdev

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/nodeinit/nodeinit/pkg/config"
)

// Device is a block device, as lsblk describes it.
type Device struct {
	Name, Type         string
	Serial, WWN, Model string
	Size               int64
	SectorSize         int    `json:"log-sec"`
	Removable          bool   `json:"rm"`
	ReadOnly           bool   `json:"ro"`
	Bus                string `json:"tran"`
	Label, UUID        string
	PartLabel          string
	FSType             string
	Mountpoints        []string
	Children           []Device
}

// Identity is what a seed can name it by.
func (d Device) Identity() config.DiskMatch {
	return config.DiskMatch{Serial: d.Serial, WWN: d.WWN, Model: d.Model}
}

func (d Device) String() string {
	return fmt.Sprintf("%s (%s)", d.Name, strings.TrimSuffix(humanize.IBytes(uint64(d.Size))+", "+d.Identity().String(), ", "))
}

// InUse is true of the boot disk too.
func (d Device) InUse() bool {
	return slices.ContainsFunc(d.Mountpoints, func(point string) bool { return point != "" }) ||
		slices.ContainsFunc(d.Children, func(child Device) bool { return child.Type != "part" || child.InUse() })
}

// Holds says what keeps a disk from being overwritten unasked, if anything does. It takes what IsBlank has said.
func (d Device) Holds(blank bool) string {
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
