package config

import (
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// Disk gives a whole disk of the machine a use.
type Disk struct {
	Match DiskMatch
	Use   DiskUse
}

// DiskMatch picks one disk, by what `lsblk -o +SERIAL,WWN,MODEL` shows. All that is set must fit.
type DiskMatch struct{ Serial, WWN, Model string }

// DiskUse is what a disk is for.
type DiskUse string

// UseVolumes is the only use.
const UseVolumes DiskUse = "volumes"

func (m DiskMatch) String() string {
	var parts []string
	for _, part := range [][2]string{{"serial", m.Serial}, {"wwn", m.WWN}, {"model", m.Model}} {
		if part[1] != "" {
			parts = append(parts, part[0]+" "+part[1])
		}
	}
	return strings.Join(parts, ", ")
}

// Fits takes what a disk says of itself. Tools differ in case, in a WWN's 0x, and in writing a space as an underscore.
func (m DiskMatch) Fits(disk DiskMatch) bool {
	plain := func(text string) string {
		return strings.TrimPrefix(strings.ToLower(strings.Join(strings.Fields(strings.ReplaceAll(text, "_", " ")), " ")), "0x")
	}
	fits := func(wanted, actual string) bool { return wanted == "" || plain(wanted) == plain(actual) }
	return m != DiskMatch{} && fits(m.Serial, disk.Serial) && fits(m.WWN, disk.WWN) && fits(m.Model, disk.Model)
}

func (c *Config) decodeDisks(v yamlnode.Value) error {
	for _, item := range v.List() {
		disk := Disk{Use: UseVolumes}
		if err := decodeKeys(item, map[string]func(yamlnode.Value) error{"match": disk.Match.decode, "use": decodeDiskUse}); err != nil {
			return err
		}
		if disk.Match == (DiskMatch{}) {
			return item.Errorf("match is missing: name the disk, as in `match: {serial: S4EVNX0N}`")
		}
		if slices.Contains(c.Disks, disk) {
			return item.Errorf("the disk with %s is listed twice: remove one", disk.Match)
		}
		c.Disks = append(c.Disks, disk)
	}
	return nil
}

func (m *DiskMatch) decode(v yamlnode.Value) error {
	into := func(field *string) func(yamlnode.Value) error {
		return func(v yamlnode.Value) (err error) {
			*field, err = v.PublicText()
			return err
		}
	}
	return decodeKeys(v, map[string]func(yamlnode.Value) error{"serial": into(&m.Serial), "wwn": into(&m.WWN), "model": into(&m.Model)})
}

func (m DiskMatch) encode() object {
	return given(object{"serial": m.Serial, "wwn": m.WWN, "model": m.Model})
}

func decodeDiskUse(v yamlnode.Value) error {
	text, err := v.PublicText()
	if err == nil && !strings.EqualFold(text, string(UseVolumes)) {
		return v.Errorf("%q is not a use for a disk: write %s", text, UseVolumes)
	}
	return err
}

func encodeDisks(c Config) any {
	var disks []object
	for _, disk := range c.Disks {
		disks = append(disks, object{"match": disk.Match.encode(), "use": disk.Use})
	}
	return disks
}
