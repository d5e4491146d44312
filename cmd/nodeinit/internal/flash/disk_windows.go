package flash

import (
	"encoding/binary"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/windows"
)

const (
	ioctlDiskGeometry  = 0x70000
	ioctlDiskLength    = 0x7405c
	ioctlVolumeExtents = 0x560000
	ioctlQueryProperty = 0x2d1400
)

var physicalDrive = regexp.MustCompile(`(?i)^\\\\\.\\PhysicalDrive(\d{1,3})$`)

func inspectDisk(path string) (drive, error) {
	if !physicalDrive.MatchString(path) {
		return drive{}, fmt.Errorf(`%s is not a whole disk: name one such as \\.\PhysicalDrive2, with its number from Get-Disk`, path)
	}
	disk, err := os.Open(path)
	if err != nil {
		return drive{}, err
	}
	defer func() { _ = disk.Close() }()
	length, err := control(windows.Handle(disk.Fd()), ioctlDiskLength)
	if err != nil {
		return drive{}, err
	}
	descriptor, _ := control(windows.Handle(disk.Fd()), ioctlQueryProperty) // Without one, it counts as fixed.
	geometry, _ := control(windows.Handle(disk.Fd()), ioctlDiskGeometry)
	d := descriptorDrive(descriptor)
	d.sectorSize = geometrySectorSize(geometry)
	d.device, d.size = path, int64(binary.LittleEndian.Uint64(length))
	return d, nil
}

func openDisk(path string) (*os.File, error) {
	number, _ := strconv.Atoi(physicalDrive.FindStringSubmatch(path)[1]) // It is up to three digits.
	for letter := 'A'; letter <= 'Z'; letter++ {
		if liesOn(fmt.Sprintf(`\\.\%c:`, letter), uint32(number)) {
			return nil, fmt.Errorf("%s is in use as %c: and is left alone; if it is the card that you mean, erase it with `Clear-Disk %d -RemoveData` first", path, letter, number)
		}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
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

// control sends a STORAGE_PROPERTY_QUERY of zeros, which asks for the device's descriptor, with the one code that takes input.
func control(handle windows.Handle, code uint32) ([]byte, error) {
	answer := make([]byte, 4096)
	var n uint32
	var query *byte
	var querySize uint32
	if code == ioctlQueryProperty {
		query, querySize = &new([12]byte)[0], 12
	}
	err := windows.DeviceIoControl(handle, code, query, querySize, &answer[0], uint32(len(answer)), &n, nil)
	return answer[:n], err
}

// checkFileUnused leaves it to Windows, which does not replace a file that is open.
func checkFileUnused(string) error { return nil }

func (m medium) Settle() error { return m.Sync() }
