// Package flash writes a node's image and seed to a disk or a file.
package flash

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

const (
	sectorSize = 512
	chunkSize  = 1 << 20
)

// Image is a raw disk image, unpacked as it is read.
type Image struct {
	file *os.File
	raw  *bufio.Reader
	// Size is what its partition table says.
	Size int64
}

// OpenImage takes a raw image, or one packed by xz, gzip or zstd, whatever its name.
func OpenImage(path string) (*Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	image := &Image{file: file}
	if err := image.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	return image, nil
}

func (i *Image) start() (err error) {
	packed := bufio.NewReaderSize(i.file, chunkSize)
	magic, _ := packed.Peek(6) // A shorter file is refused below.
	var raw io.Reader = packed
	switch starts := func(text string) bool { return bytes.HasPrefix(magic, []byte(text)) }; {
	case starts("\xfd7zXZ\x00"):
		raw, err = xz.NewReader(packed)
	case starts("\x1f\x8b"):
		raw, err = gzip.NewReader(packed)
	case starts("\x28\xb5\x2f\xfd"):
		raw, err = zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	case starts("QFI\xfb"):
		return errors.New("this is a qcow2 file, which only a hypervisor reads: use the .raw.xz")
	}
	if err != nil {
		return damaged(err)
	}
	i.raw = bufio.NewReaderSize(raw, chunkSize)
	start, err := i.raw.Peek(2 * sectorSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	if err != nil || !bytes.HasPrefix(start[sectorSize:], []byte("EFI PART")) {
		return errors.New("this is not a node's disk image: use the .raw or the .raw.xz")
	}
	// The GPT's header gives the place of its copy, in the last sector.
	i.Size = (int64(binary.LittleEndian.Uint32(start[sectorSize+32:])) + 1) * sectorSize
	if info, err := i.file.Stat(); err == nil && raw == io.Reader(packed) && info.Mode().IsRegular() && info.Size() < i.Size {
		return damaged(io.ErrUnexpectedEOF)
	}
	return nil
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the image is cut short: download it again")
	}
	return fmt.Errorf("the image is damaged (%w): download it again", err)
}

// Close closes the file.
func (i *Image) Close() error { return i.file.Close() }
