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
	// Loses describes what writing destroys. It is empty for a new file.
	Loses string
	// disk is nil for a file.
	disk *os.File
}

// OpenTarget refuses what is in use, too small, or the image itself. fileSize is for a file alone.
func OpenTarget(path string, image *Image, fileSize int64) (*Target, error) {
	t := &Target{Path: path, Size: max(fileSize, image.Size)}
	info, err := os.Stat(path)
	source, _ := image.file.Stat()
	switch {
	case err == nil && os.SameFile(info, source):
		return nil, fmt.Errorf("%s is the image itself: name a card or a new file", path)
	case strings.HasPrefix(path, `\\.\`) || err == nil && info.Mode()&fs.ModeDevice != 0:
		return openDiskTarget(path, image.Size)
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
	t.Loses = fmt.Sprintf("the file %s (%s)", path, humanize.IBytes(uint64(info.Size())))
	return t, checkFileUnused(t.Path)
}

func openDiskTarget(path string, needed int64) (*Target, error) {
	disk, size, model, err := openDisk(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: run it with sudo or as an administrator, and check the card's lock", err)
	} else if err != nil {
		return nil, err
	}
	if size < needed {
		return nil, errors.Join(fmt.Errorf("%s has %s, and the image needs %s: use a card of 8 GB or more", path, humanize.IBytes(uint64(size)), humanize.IBytes(uint64(needed))), disk.Close())
	}
	return &Target{Path: path, Size: size, disk: disk, Loses: fmt.Sprintf("all that is on %s (%s)", path, strings.TrimSpace(model+" "+humanize.Bytes(uint64(size))))}, nil
}

// Close lets others have the disk again.
func (t *Target) Close() error {
	if t.disk == nil {
		return nil
	}
	return t.disk.Close()
}
