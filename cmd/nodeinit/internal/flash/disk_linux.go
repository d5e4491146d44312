package flash

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// openDisk leaves it to the kernel to say what is in use: it refuses an exclusive
// open while any part is mounted, swap, or under LVM, RAID or encryption.
func openDisk(path string) (disk *os.File, size int64, model string, _ error) {
	var device unix.Stat_t
	if err := unix.Stat(path, &device); err != nil || device.Mode&unix.S_IFMT != unix.S_IFBLK {
		return nil, 0, "", fmt.Errorf("%s is not a disk: `lsblk` lists them", path)
	}
	sys, _ := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device.Rdev), unix.Minor(device.Rdev)))
	if attribute(sys, "partition") != "" {
		return nil, 0, "", fmt.Errorf("%s is a partition: name the whole disk, /dev/%s", path, filepath.Base(filepath.Dir(sys)))
	}
	if size := attribute(sys, "queue/logical_block_size"); size != "" && size != "512" {
		return nil, 0, "", fmt.Errorf("%s has sectors of %s bytes, and the image boots only from those of 512", path, size)
	}
	disk, err := os.OpenFile(path, os.O_RDWR|os.O_EXCL, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, 0, "", fmt.Errorf("%s is in use%s: if it is the card that you mean, unmount it first", path, mountsOf(sys))
	} else if err != nil {
		return nil, 0, "", err
	}
	if size, err = disk.Seek(0, io.SeekEnd); err != nil {
		return nil, 0, "", errors.Join(err, disk.Close())
	}
	return disk, size, attribute(sys, "device/model") + attribute(sys, "device/name"), nil
}

// attribute returns "" for one that the device does not have.
func attribute(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(content))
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
