package flash

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// drive is what the system says of a disk. The three systems' answers are read here, where each can be tested on any.
type drive struct {
	// device is the path to read and write.
	device, model string
	size          int64
	// sectorSize is zero if the system does not say.
	sectorSize int
	// removable is true only of a card or a stick. A hard disk or an SSD is fixed also on USB,
	// and so is one in a bay that can be swapped.
	removable bool
}

// sysfsDrive reads a disk's folder in Linux's sysfs.
func sysfsDrive(sys string) drive {
	sectors, _ := strconv.ParseInt(attribute(sys, "size"), 10, 64) // Without a medium it is 0.
	sector, _ := strconv.Atoi(attribute(sys, "queue/logical_block_size"))
	onUSB := strings.Contains(filepath.ToSlash(sys), "/usb")
	return drive{
		model: attribute(sys, "device/model") + attribute(sys, "device/name"), size: sectors * sectorSize, sectorSize: sector,
		// A built-in reader does not call its card removable, and eMMC is of the type MMC.
		removable: onUSB && attribute(sys, "removable") == "1" || attribute(sys, "device/type") == "SD",
	}
}

// attribute returns "" for one that the device does not have.
func attribute(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(content))
}

var (
	diskBytes      = regexp.MustCompile(`Disk Size:.*\((\d+) Bytes\)`)
	blockBytes     = regexp.MustCompile(`Device Block Size: +(\d+)`)
	mediaName      = regexp.MustCompile(`Media Name: +(.*)`)
	removableMedia = regexp.MustCompile(`Removable Media: +(Removable|Yes)`)
)

// diskutilDrive reads what `diskutil info` prints on macOS.
func diskutilDrive(info []byte) drive {
	d := drive{removable: removableMedia.Match(info)}
	if found := diskBytes.FindSubmatch(info); found != nil {
		d.size, _ = strconv.ParseInt(string(found[1]), 10, 64) // It is digits.
	}
	if found := blockBytes.FindSubmatch(info); found != nil {
		d.sectorSize, _ = strconv.Atoi(string(found[1]))
	}
	if found := mediaName.FindSubmatch(info); found != nil {
		d.model = string(found[1])
	}
	return d
}

// descriptorDrive reads Windows' STORAGE_DEVICE_DESCRIPTOR.
func descriptorDrive(descriptor []byte) (d drive) {
	const removableAt, productAt, busAt = 10, 16, 28
	const scsi, usb, sd, mmc = 1, 7, 12, 13
	if len(descriptor) < busAt+4 {
		return d
	}
	// Some makers' drivers show a built-in reader as SCSI.
	bus := binary.LittleEndian.Uint32(descriptor[busAt:])
	d.removable = descriptor[removableAt] != 0 && (bus == scsi || bus == usb || bus == sd || bus == mmc)
	if at := int64(binary.LittleEndian.Uint32(descriptor[productAt:])); at > 0 && at < int64(len(descriptor)) {
		product, _, _ := bytes.Cut(descriptor[at:], []byte{0})
		d.model = strings.TrimSpace(string(product))
	}
	return d
}

// geometrySectorSize reads Windows' DISK_GEOMETRY.
func geometrySectorSize(geometry []byte) int {
	const sectorAt = 20
	if len(geometry) < sectorAt+4 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(geometry[sectorAt:]))
}
