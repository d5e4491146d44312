//go:build linux

// Package disk reads the image's partitions and gives files loop devices.
package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/partition/gpt"
	"golang.org/x/sys/unix"
)

const sectorSize = 512

// Extent is a range of bytes in a file. The zero value is the whole file.
type Extent struct{ Offset, Size uint64 }

// Layout is where a raw image keeps each partition, by its name.
type Layout map[string]Extent

// ReadLayout fails for a file that is not the raw image.
func ReadLayout(image string) (Layout, error) {
	raw, err := os.Open(image)
	if err != nil {
		return nil, err
	}
	defer func() { _ = raw.Close() }()
	wrong := func(cause string) error {
		return fmt.Errorf("%s %s; give the uncompressed .raw file that `make image` writes", image, cause)
	}
	table, err := gpt.Read(file.New(raw, true), sectorSize, sectorSize)
	if err != nil {
		return nil, wrong("has no GPT")
	}
	layout := Layout{}
	for _, partition := range table.Partitions {
		layout[partition.Name] = Extent{Offset: partition.Start * sectorSize, Size: (partition.End - partition.Start + 1) * sectorSize}
	}
	root, found := layout["root-a"]
	if !found {
		return nil, wrong("has no partition root-a")
	}
	magic := make([]byte, 4)
	if _, err := raw.ReadAt(magic, int64(root.Offset)+1024); err != nil || binary.LittleEndian.Uint32(magic) != unix.EROFS_SUPER_MAGIC_V1 {
		return nil, wrong("has no erofs in its partition root-a")
	}
	return layout, nil
}

// CopyExtent copies to the same place in a sparse file, and skips the holes.
func CopyExtent(from, to *os.File, extent Extent) error {
	for at, end := int64(extent.Offset), int64(extent.Offset+extent.Size); ; {
		start, err := from.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= end {
			return nil
		}
		if err == nil {
			at, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if err == nil {
			_, err = io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, min(at, end)-start))
		}
		if err != nil {
			return err
		}
	}
}
