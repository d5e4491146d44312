package flash

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/replace"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// headSize covers the partition table and the FAT partition.
const headSize = 264 << 20

var zeros = make([]byte, chunkSize)

// Progress is told the step, and the bytes of it that are done.
type Progress func(step string, done, total int64)

// storage is a disk or a file.
type storage interface {
	io.ReaderAt
	io.WriterAt
	// Settle makes what was written durable, and has later reads come from the medium.
	Settle() error
}

type medium struct{ *os.File }

// Write puts the image with the seed on the target, and reads all of it back.
// A file appears or is replaced only once that has succeeded.
func Write(ctx context.Context, image *Image, files seed.Files, target *Target, report Progress) error {
	return write(ctx, image, files.WriteToImage, target, report)
}

func write(ctx context.Context, image *Image, addSeed func(*os.File) error, target *Target, report Progress) error {
	// The seed is added to a copy of the head. A disk could take only whole sectors, and a desktop would mount it half-way.
	size := min(headSize, image.Size)
	report("unpacking the first partition", 0, 0)
	head, remove, err := unpack(ctx, image, size, func(int64) {})
	if err != nil {
		return err
	}
	defer remove()
	if err := addSeed(head); err != nil {
		return fmt.Errorf("cannot add the seed: %w", err)
	}
	content := io.MultiReader(io.NewSectionReader(head, 0, size), image.raw)
	if target.disk != nil {
		return copier{ctx, medium{target.disk}, false}.fill(content, image.Size, report)
	}
	return replace.File(target.Path, func(file *os.File) error {
		if err := file.Truncate(target.Size); err != nil {
			return err
		}
		return copier{ctx, medium{file}, true}.fill(content, image.Size, report)
	})
}

// unpack copies the start of the image to a temporary file.
func unpack(ctx context.Context, image *Image, size int64, report func(int64)) (_ *os.File, remove func(), _ error) {
	file, err := os.CreateTemp("", "nodeinit-flash-")
	if err != nil {
		return nil, nil, err
	}
	remove = func() { _, _ = file.Close(), os.Remove(file.Name()) }
	if _, err = (copier{ctx, medium{file}, true}).copy(image.raw, 0, size, report); err == nil {
		err = file.Truncate(size)
	}
	if err != nil {
		remove()
		return nil, nil, err
	}
	return file, remove, nil
}

type copier struct {
	ctx context.Context
	to  storage
	// sparse is set where what is not written reads as zeros.
	sparse bool
}

// fill writes the partition table last, so a disk that was not finished is blank and does not boot.
func (c copier) fill(content io.Reader, size int64, report Progress) error {
	table := make([]byte, chunkSize)
	if _, err := io.ReadFull(content, table); err != nil {
		return damaged(err)
	}
	if _, err := c.to.WriteAt(zeros, 0); err != nil {
		return err
	}
	sum, err := c.copy(content, chunkSize, size, func(done int64) { report("writing", done, size) })
	if err != nil {
		return err
	}
	// A packed image's checksum comes at its end.
	if _, err := io.Copy(io.Discard, content); err != nil {
		return damaged(err)
	}
	if err := c.verify(chunkSize, size, sum, func(done int64) { report("reading back", done, size) }); err != nil {
		return err
	}
	if sum, err = c.copy(bytes.NewReader(table), 0, chunkSize, func(int64) {}); err != nil {
		return err
	}
	return c.verify(0, chunkSize, sum, func(int64) {})
}

// copy returns the checksum of each chunk.
func (c copier) copy(from io.Reader, start, end int64, report func(int64)) (sums [][sha256.Size]byte, _ error) {
	// The system's cache would make the progress a lie.
	const settleEvery = 128 << 20
	err := c.eachChunk(start, end, report, func(chunk []byte, offset int64) error {
		if _, err := io.ReadFull(from, chunk); err != nil {
			return damaged(err)
		}
		sums = append(sums, checksum(chunk))
		if c.sparse && bytes.Equal(chunk, zeros[:len(chunk)]) {
			return nil
		}
		if _, err := c.to.WriteAt(chunk, offset); err != nil || c.sparse || offset%settleEvery != 0 {
			return err
		}
		return c.to.Settle()
	})
	return sums, err
}

func (c copier) verify(start, end int64, sums [][sha256.Size]byte, report func(int64)) error {
	if err := c.to.Settle(); err != nil {
		return err
	}
	return c.eachChunk(start, end, report, func(chunk []byte, offset int64) error {
		if _, err := c.to.ReadAt(chunk, offset); err != nil {
			return err
		}
		if checksum(chunk) != sums[(offset-start)/chunkSize] {
			return fmt.Errorf("what was written at %d MiB reads back differently: the card is worn out or smaller than it claims, so use another", offset>>20)
		}
		return nil
	})
}

func (c copier) eachChunk(start, end int64, report func(int64), do func(chunk []byte, offset int64) error) error {
	buffer := make([]byte, chunkSize)
	for offset := start; offset < end; offset += chunkSize {
		chunk := buffer[:min(chunkSize, end-offset)]
		if c.ctx.Err() != nil {
			return errors.New("interrupted: flash it again before you use it")
		}
		if err := do(chunk, offset); err != nil {
			return err
		}
		report(offset + int64(len(chunk)))
	}
	return nil
}

// checksum takes a short cut for zeros, which most of an image is.
func checksum(chunk []byte) (sum [sha256.Size]byte) {
	if !bytes.Equal(chunk, zeros[:len(chunk)]) {
		sum = sha256.Sum256(chunk)
	}
	return sum
}
