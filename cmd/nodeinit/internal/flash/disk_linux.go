package flash

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func sysfsFolder(path string) (string, error) {
	var device unix.Stat_t
	if err := unix.Stat(path, &device); err != nil || device.Mode&unix.S_IFMT != unix.S_IFBLK {
		return "", fmt.Errorf("%s is not a disk: `lsblk` lists them", path)
	}
	return filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device.Rdev), unix.Minor(device.Rdev)))
}

func inspectDisk(path string) (drive, error) {
	sys, err := sysfsFolder(path)
	if err != nil {
		return drive{}, err
	}
	if attribute(sys, "partition") != "" {
		return drive{}, fmt.Errorf("%s is a partition: name the whole disk, /dev/%s", path, filepath.Base(filepath.Dir(sys)))
	}
	d := sysfsDrive(sys)
	d.device = path
	return d, nil
}

// openDisk leaves it to the kernel to say what is in use: it refuses an exclusive
// open while any part is mounted, swap, or under LVM, RAID or encryption.
func openDisk(path string) (*os.File, error) {
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		sys, _ := sysfsFolder(path) // It has been inspected.
		return nil, fmt.Errorf("%s is in use%s: if it is the card that you mean, unmount it first", path, mountsOf(sys))
	}
	return disk, err
}

func mountsOf(sys string) (text string) {
	numbers := map[string]bool{attribute(sys, "dev"): true}
	partitions, _ := filepath.Glob(filepath.Join(sys, "*", "dev"))
	for _, partition := range partitions {
		numbers[attribute(partition)] = true
	}
	for line := range strings.Lines(attribute("/proc/self/mountinfo")) {
		if fields := strings.Fields(line); len(fields) > 4 && numbers[fields[2]] {
			text += ", mounted on " + fields[4]
		}
	}
	return text
}

func checkFileUnused(path string) error {
	whole, err := filepath.Abs(path)
	backings, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, backing := range backings {
		if attribute(backing) == whole {
			return fmt.Errorf("%s is in use as /dev/%s: unmount and detach it first", path, strings.Split(backing, "/")[3])
		}
	}
	return errors.Join(err, checkUnlocked(path))
}

func (m medium) Settle() error {
	return errors.Join(m.Sync(), unix.Fadvise(int(m.Fd()), 0, 0, unix.FADV_DONTNEED))
}
