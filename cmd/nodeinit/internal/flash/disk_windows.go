package flash

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/windows"
)

const (
	ioctlDiskLength    = 0x7405c
	ioctlVolumeExtents = 0x560000
)

var physicalDrive = regexp.MustCompile(`(?i)^\\\\\.\\PhysicalDrive(\d{1,3})$`)

func openDisk(path string) (disk *os.File, size int64, model string, _ error) {
	match := physicalDrive.FindStringSubmatch(path)
	if match == nil {
		return nil, 0, "", fmt.Errorf(`%s is not a whole disk: name one such as \\.\PhysicalDrive2, with its number from Get-Disk`, path)
	}
	number, _ := strconv.Atoi(match[1]) // It is up to three digits.
	for letter := 'A'; letter <= 'Z'; letter++ {
		if liesOn(fmt.Sprintf(`\\.\%c:`, letter), uint32(number)) {
			return nil, 0, "", fmt.Errorf("%s is in use as %c: and is left alone; if it is the card that you mean, run `Clear-Disk %d -RemoveData` first", path, letter, number)
		}
	}
	disk, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, 0, "", err
	}
	length, err := control(windows.Handle(disk.Fd()), ioctlDiskLength)
	if err != nil {
		return nil, 0, "", errors.Join(err, disk.Close())
	}
	return disk, int64(binary.LittleEndian.Uint64(length)), "", nil
}

// liesOn is false too for an empty card reader, which keeps its letter and has no file system.
func liesOn(volume string, disk uint32) bool {
	if windows.GetVolumeInformation(windows.StringToUTF16Ptr(volume[len(`\\.\`):]+`\`), nil, 0, nil, nil, nil, nil, 0) != nil {
		return false
	}
	handle, err := windows.CreateFile(windows.StringToUTF16Ptr(volume), 0, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	extents, err := control(handle, ioctlVolumeExtents)
	// A count, and then 24 bytes an extent, which start with its disk's number.
	for at := 8; err == nil && at+24 <= len(extents); at += 24 {
		if binary.LittleEndian.Uint32(extents[at:]) == disk {
			return true
		}
	}
	return false
}

func control(handle windows.Handle, code uint32) ([]byte, error) {
	answer := make([]byte, 4096)
	var n uint32
	err := windows.DeviceIoControl(handle, code, nil, 0, &answer[0], uint32(len(answer)), &n, nil)
	return answer[:n], err
}

// checkFileUnused leaves it to Windows, which does not replace a file that is open.
func checkFileUnused(string) error { return nil }

func (m medium) Settle() error { return m.Sync() }
