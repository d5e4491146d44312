package flash

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"
)

var (
	wholeDisk = regexp.MustCompile(`^/dev/r?(disk\d+)$`)
	diskBytes = regexp.MustCompile(`Disk Size:.*\((\d+) Bytes\)`)
	mediaName = regexp.MustCompile(`Media Name: +(.*)`)
	// A Mac's own card reader is internal too, but its medium is not fixed.
	internalDisk = regexp.MustCompile(`(?s)Device Location: +Internal.*Removable Media: +Fixed|APFS Physical Store`)
)

func openDisk(path string) (disk *os.File, size int64, model string, _ error) {
	name := wholeDisk.FindStringSubmatch(path)
	if name == nil {
		return nil, 0, "", fmt.Errorf("%s is not a whole disk: name one such as /dev/disk4, from `diskutil list`", path)
	}
	info, err := exec.Command("/usr/sbin/diskutil", "info", name[1]).Output()
	bytes := diskBytes.FindSubmatch(info)
	switch {
	case err != nil || bytes == nil:
		return nil, 0, "", fmt.Errorf("diskutil does not know %s: check its name in `diskutil list`", path)
	case internalDisk.Match(info):
		return nil, 0, "", fmt.Errorf("%s is this Mac's own disk, or a container of volumes: name the card", path)
	}
	if size, err = strconv.ParseInt(string(bytes[1]), 10, 64); err != nil {
		return nil, 0, "", err
	}
	if found := mediaName.FindSubmatch(info); found != nil {
		model = string(found[1])
	}
	// The kernel refuses this while any part of the disk is mounted. The raw device has no cache.
	disk, err = os.OpenFile("/dev/r"+name[1], os.O_RDWR|unix.O_EXLOCK|unix.O_NONBLOCK, 0)
	if errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EAGAIN) {
		err = fmt.Errorf("%s is in use: if it is the card that you mean, run `diskutil unmountDisk %s`", path, path)
	}
	return disk, size, model, err
}

func checkFileUnused(path string) error { return checkUnlocked(path) }

func (m medium) Settle() error {
	if info, err := m.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return m.Sync()
}
