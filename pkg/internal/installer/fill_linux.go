package installer

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	backendfile "github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/partition/gpt"
	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/bundle"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	// blankDisk is the image with both slots empty; see image/stages/blank.sh.
	blankDisk = "/usr/share/nodeinit/blank-disk.tar.gz"
	chunkSize = 1 << 20
	// tablesSize covers the tables of a FAT, whose zeros count.
	tablesSize = 8 << 20
)

// unfinishedMark stands where the partition table will, so that a disk still counts as blank after a power cut.
func unfinishedMark() []byte {
	mark := make([]byte, chunkSize)
	copy(mark, "nodeinit: this installation is not finished\n")
	return mark
}

// fill reads everything back, and only then writes the partition table.
func fill(ctx context.Context, target disk, source *bufio.Reader, files seed.Files) error {
	label, err := bundle.ReadLabel(source)
	if err != nil {
		return fmt.Errorf("the installer is damaged: %w", err)
	}
	model, partitions, err := makeModel(ctx, target.Size, files)
	if err != nil {
		return err
	}
	defer model.Close()
	if _, err := program.Run(ctx, "wipefs", "--all", target.Name); err != nil {
		return err
	}
	device, err := os.OpenFile(target.Name, os.O_RDWR|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	defer device.Close()
	w := &writer{device: device, sums: map[extent][sha256.Size]byte{}}
	if _, err := device.WriteAt(unfinishedMark(), 0); err != nil {
		return err
	}
	if err := errors.Join(device.Sync(), w.copy(model, chunksOf(model, partitions, target.Size)...), w.verify()); err != nil {
		return err
	}
	names := slots.A.Partitions()
	err = label.ReadContent(source, func(chunk bundle.Chunk) error {
		return errors.Join(ctx.Err(), w.write(chunk.Data, partitions[names[chunk.Part]].start+chunk.Offset))
	})
	if err != nil {
		return fmt.Errorf("copy the system: %w", err)
	}
	if err := errors.Join(w.write(label.Text, partitions[names[bundle.Root]].end-bundle.LabelSize), w.verify()); err != nil {
		return err
	}
	if err := errors.Join(w.copy(model, 0), w.verify()); err != nil {
		return err
	}
	_ = unix.IoctlSetInt(int(device.Fd()), unix.BLKRRPART, 0) // The next boot reads it anyway.
	return nil
}

type extent struct{ start, end int64 }

// makeModel returns a sparse file in memory: the disk as it will be, but for the slot. Its IDs are its own, and not the stick's.
func makeModel(ctx context.Context, size int64, files seed.Files) (_ *os.File, partitions map[string]extent, err error) {
	dir, err := os.MkdirTemp("/var", "install-")
	if err != nil {
		return nil, nil, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "disk.raw")
	if _, err := program.Run(ctx, "tar", "--extract", "--gzip", "--file", blankDisk, "--directory", dir); err != nil {
		return nil, nil, err
	}
	model, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, nil, err
	}
	table, err := gpt.Read(backendfile.New(model, true), sectorSize, sectorSize)
	if err = errors.Join(err, files.WriteToImage(model), model.Truncate(size)); err != nil {
		return nil, nil, errors.Join(err, model.Close())
	}
	partitions = map[string]extent{}
	edits := [][]string{{"--relocate", "gpt-bak-std", path}, {"--disk-id", path, uuid.NewString()}}
	for _, p := range table.Partitions {
		partitions[p.Name] = extent{p.GetStart(), p.GetStart() + p.GetSize()}
		edits = append(edits, []string{"--part-uuid", path, strconv.Itoa(p.GetIndex()), uuid.NewString()})
	}
	for _, edit := range edits {
		if _, err := program.Run(ctx, "sfdisk", append([]string{"--quiet", "--no-tell-kernel"}, edit...)...); err != nil {
			return nil, nil, errors.Join(err, model.Close())
		}
	}
	return model, partitions, nil
}

// chunksOf returns the offsets of all chunks but the first that have data, or whose zeros must replace what the disk held.
func chunksOf(model *os.File, partitions map[string]extent, size int64) []int64 {
	var extents []extent
	for _, p := range partitions {
		extents = append(extents, extent{p.start, min(p.start+tablesSize, p.end)}, extent{p.end - 1, p.end})
	}
	for data := (extent{}); ; extents = append(extents, data) {
		var err error
		if data.start, err = model.Seek(data.end, unix.SEEK_DATA); err != nil {
			break // There is no more.
		}
		if data.end, err = model.Seek(data.start, unix.SEEK_HOLE); err != nil {
			data.end = size
		}
	}
	chunks := map[int64]bool{}
	for _, e := range extents {
		for at := max(e.start/chunkSize, 1) * chunkSize; at < e.end; at += chunkSize {
			chunks[at] = true
		}
	}
	return slices.Sorted(maps.Keys(chunks))
}

// writer remembers what it has written since the last verify.
type writer struct {
	device *os.File
	sums   map[extent][sha256.Size]byte
}

func (w *writer) write(data []byte, offset int64) error {
	w.sums[extent{offset, offset + int64(len(data))}] = sha256.Sum256(data)
	_, err := w.device.WriteAt(data, offset)
	return err
}

func (w *writer) copy(from io.ReaderAt, chunks ...int64) error {
	chunk := make([]byte, chunkSize)
	for _, offset := range chunks {
		n, err := from.ReadAt(chunk, offset)
		if err == nil || errors.Is(err, io.EOF) {
			err = w.write(chunk[:n], offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// verify reads from the disk itself, and not what the kernel remembers of it.
func (w *writer) verify() error {
	defer clear(w.sums)
	if err := errors.Join(w.device.Sync(), unix.Fadvise(int(w.device.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	for e, sum := range w.sums {
		hash := sha256.New()
		if _, err := io.Copy(hash, io.NewSectionReader(w.device, e.start, e.end-e.start)); err != nil {
			return err
		}
		if !bytes.Equal(hash.Sum(nil), sum[:]) {
			return fmt.Errorf("what was written at %d MiB reads back differently, so the disk is faulty", e.start>>20)
		}
	}
	return nil
}
