package flash

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
)

// Target is a disk or a file that may be written. Nothing of it has been changed yet.
type Target struct {
	Path string
	Size int64
	// Loses describes what writing destroys, in whole lines. It is empty for a new file.
	Loses string
	// disk is nil for a file.
	disk *os.File
}

// OpenTarget refuses what is in use, too small, or the image itself, and a fixed disk unless
// that is allowed. fileSize is for a file alone.
func OpenTarget(path string, image *Image, fileSize int64, allowFixed bool) (*Target, error) {
	t := &Target{Path: path, Size: max(fileSize, image.Size)}
	info, err := os.Stat(path)
	source, _ := image.file.Stat()
	switch {
	case err == nil && os.SameFile(info, source):
		return nil, fmt.Errorf("%s is the image itself: name a card or a new file", path)
	case strings.HasPrefix(path, `\\.\`) || err == nil && info.Mode()&fs.ModeDevice != 0:
		t, err := openDiskTarget(path, image.Size, allowFixed)
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w: run it with sudo or as an administrator, and check the card's lock", err)
		}
		return t, err
	case errors.Is(err, fs.ErrNotExist):
		if folder, _ := filepath.Abs(filepath.Dir(path)); folder == "/dev" || strings.HasPrefix(folder, "/dev/disk") {
			return nil, fmt.Errorf("there is no disk %s: put the card in, and check its name", path)
		}
		return t, nil
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is neither a disk nor a file: name the card's device, not the folder where it is mounted", path)
	}
	if t.Path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if err := checkFileUnused(t.Path); err != nil {
		return nil, err
	}
	contents, err := contentsOf(t.Path, info.Size())
	t.Loses = fmt.Sprintf("the file %s (%s).%s", path, humanize.IBytes(uint64(info.Size())), contents)
	return t, err
}

func openDiskTarget(path string, needed int64, allowFixed bool) (*Target, error) {
	d, err := inspectDisk(path)
	if err != nil {
		return nil, err
	}
	if d.sectorSize != 0 && d.sectorSize != sectorSize {
		return nil, fmt.Errorf("%s has sectors of %d bytes, and the image boots only from those of 512", path, d.sectorSize)
	}
	if d.size < needed {
		return nil, fmt.Errorf("%s has %s, and the image needs %s: use a card of 8 GB or more", path, humanize.IBytes(uint64(d.size)), humanize.IBytes(uint64(needed)))
	}
	contents, err := contentsOf(d.device, d.size)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprintf("%s (%s)", path, strings.TrimSpace(d.model+" "+humanize.Bytes(uint64(d.size))))
	if !d.removable && !allowFixed {
		return nil, fmt.Errorf("%s is a fixed disk, not a card or a stick: if you mean to destroy all that is on it, add --fixed-disk%s", name, contents)
	}
	disk, err := openDisk(d.device)
	if err != nil {
		// The remedy may be to erase it.
		return nil, fmt.Errorf("%w%s", err, contents)
	}
	return &Target{Path: path, Size: d.size, disk: disk, Loses: "all that is on " + name + "." + contents}, nil
}

// Close lets others have the disk again.
func (t *Target) Close() error {
	if t.disk == nil {
		return nil
	}
	return t.disk.Close()
}
