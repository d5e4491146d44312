package notice

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/seedfs"
	"github.com/nodeinit/nodeinit/pkg/internal/slots"
)

const (
	statusFile = "status.txt"
	// statusSize is that of the file in the image. A Pi boots from this partition, so the file
	// is overwritten in place, which a power cut cannot turn into a broken allocation table.
	statusSize = 2048
)

// StoreOnBootDisk writes status.txt on the FAT partition of the disk that the machine booted from, if it has one.
func StoreOnBootDisk(text string) error {
	device, _ := os.Readlink(filepath.Join(slots.Dir, "nodeinit-seed"))
	if device == "" {
		return nil
	}
	content := fmt.Appendf(nil, "%-*.*s\n", statusSize-1, statusSize-1, text)[:statusSize]
	if bytes.Equal(stored(device), content) {
		return nil // Even a mount writes.
	}
	volume, err := mountDetached(device)
	if err != nil {
		return fmt.Errorf("mount %s: %w", device, err)
	}
	defer func() { _ = unix.Close(volume) }()
	fd, err := unix.Openat(volume, statusFile, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), statusFile)
	_, err = file.Write(content)
	return errors.Join(err, file.Truncate(statusSize), file.Sync(), file.Close())
}

// stored returns nothing if the file cannot be read.
func stored(device string) []byte {
	disk, err := os.Open(device)
	if err != nil {
		return nil
	}
	defer func() { _ = disk.Close() }()
	volume, found := seedfs.Probe(disk)
	if !found {
		return nil
	}
	folder, err := volume.Root()
	if err != nil {
		return nil
	}
	for _, name := range folder.Names() {
		if !strings.EqualFold(name, statusFile) {
			continue
		}
		if file, err := folder.Open(name); err == nil {
			content, _ := io.ReadAll(io.LimitReader(file, statusSize+1))
			return content
		}
	}
	return nil
}

// mountDetached returns a mount that no other process sees, and that ends with its descriptor.
func mountDetached(device string) (int, error) {
	setup, err := unix.Fsopen("vfat", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Close(setup) }()
	if err := errors.Join(unix.FsconfigSetString(setup, "source", device), unix.FsconfigCreate(setup)); err != nil {
		return 0, err
	}
	return unix.Fsmount(setup, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOATIME|unix.MOUNT_ATTR_NOEXEC)
}
