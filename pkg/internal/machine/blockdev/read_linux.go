package blockdev

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
)

// List returns the whole disks.
func List(ctx context.Context) ([]Device, error) {
	text, err := program.Run(ctx, "lsblk", "--json", "--bytes", "--paths", "--tree", "--output", "NAME,TYPE,SERIAL,WWN,MODEL,SIZE,LOG-SEC,RM,RO,TRAN,PARTLABEL,LABEL,UUID,FSTYPE,MOUNTPOINTS")
	var listing struct{ BlockDevices []Device }
	if err == nil {
		err = json.Unmarshal([]byte(cmp.Or(text, "{}")), &listing)
	}
	return slices.DeleteFunc(listing.BlockDevices, func(d Device) bool { return d.Type != "disk" || d.Size == 0 }), err
}

// Probe reads the disk itself, since what udev has told lsblk may be from before it was last written.
func Probe(ctx context.Context, d Device) (Device, error) {
	const nothingFound = 2
	text, err := program.Run(ctx, "blkid", "--probe", "--output", "export", d.Name)
	if failed, exited := errors.AsType[*exec.ExitError](err); exited && failed.ExitCode() == nothingFound {
		err = nil
	}
	found := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		found[key] = value
	}
	if d.FSType, d.Label, d.UUID = found["TYPE"], found["LABEL"], found["UUID"]; found["PTTYPE"] != "" {
		d.FSType = "a partition table"
	}
	return d, err
}

// IsBlank reads both ends and samples between them. An encrypted disk has no signature, and a damaged one may have lost its own.
func IsBlank(d Device) (bool, error) {
	const samples, sampleSize, btrfsMirror = 64, 1 << 20, 64 << 20
	disk, err := os.Open(d.Name)
	if err != nil {
		return false, err
	}
	defer disk.Close()
	last := max(0, d.Size-sampleSize)
	offsets := []int64{last, min(sampleSize, last), min(btrfsMirror, last)}
	for i := range int64(samples) {
		offsets = append(offsets, last/samples*i)
	}
	sample := make([]byte, min(sampleSize, d.Size))
	for _, offset := range offsets {
		if _, err := disk.ReadAt(sample, offset); err != nil {
			return false, err
		}
		// Erased flash reads as either.
		if bytes.Count(sample, []byte{0}) != len(sample) && bytes.Count(sample, []byte{0xff}) != len(sample) {
			return false, nil
		}
	}
	return true, nil
}
