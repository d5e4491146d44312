package slots

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/bundle"
)

// ErrDisk marks a failure that another copy of the bundle would not mend.
var ErrDisk = errors.New("cannot write the idle slot")

// partitions are a slot's, open. A slot keeps its bundle's label at the end of the root
// partition, so that it can be read as that bundle again.
type partitions struct {
	files [2]*os.File
	// room is what a part may fill. The label lies just beyond the root's.
	room [2]int64
}

func (d Disk) with(slot Slot, flag int, use func(partitions) error) error {
	var p partitions
	for i, name := range slot.Partitions() {
		file, err := os.OpenFile(d.path(name), flag, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		if p.room[i], err = sizeOf(file); err != nil {
			return err
		}
		p.files[i] = file
	}
	p.room[bundle.Root] -= bundle.LabelSize
	return use(p)
}

func (p partitions) label() (bundle.Label, error) {
	return bundle.ReadLabel(bufio.NewReader(io.NewSectionReader(p.files[bundle.Root], p.room[bundle.Root], bundle.LabelSize)))
}

func (p partitions) setLabel(text []byte) error {
	padded := make([]byte, bundle.LabelSize)
	copy(padded, text)
	return WriteGently(p.files[bundle.Root], padded, p.room[bundle.Root])
}

func (p partitions) content(label bundle.Label) io.Reader {
	return io.MultiReader(
		io.NewSectionReader(p.files[bundle.Boot], 0, label.Parts[bundle.Boot].Size),
		io.NewSectionReader(p.files[bundle.Root], 0, label.Parts[bundle.Root].Size))
}

// verify reads from the disk itself, and not what the kernel remembers of it.
func (p partitions) verify(label bundle.Label, progress func(done int64) error) error {
	for _, file := range p.files {
		forget(file, 0, 0)
	}
	return label.ReadContent(p.content(label), func(chunk bundle.Chunk) error {
		forget(p.files[chunk.Part], chunk.Offset, len(chunk.Data))
		return progress(chunk.Done)
	})
}

// Label fails for a slot that is empty or half written.
func (d Disk) Label(slot Slot) (label bundle.Label, _ error) {
	err := d.with(slot, os.O_RDONLY, func(p partitions) (err error) {
		label, err = p.label()
		return err
	})
	return label, err
}

// Copy writes a slot out as the bundle that it came from.
func (d Disk) Copy(slot Slot, to io.Writer) error {
	return d.with(slot, os.O_RDONLY, func(p partitions) error {
		label, err := p.label()
		if err == nil {
			_, err = to.Write(label.Text)
		}
		if err == nil {
			_, err = io.Copy(to, p.content(label))
		}
		return err
	})
}

// ReadPart has read go through one part of the running slot's bundle.
func (d Disk) ReadPart(part int, read func(*io.SectionReader) error) error {
	return d.with(d.Running, os.O_RDONLY, func(p partitions) error {
		label, err := p.label()
		if err != nil {
			return err
		}
		return read(io.NewSectionReader(p.files[part], 0, label.Parts[part].Size))
	})
}

// VerifyIdle fails unless the idle slot holds the label's content. An error from progress ends it.
func (d Disk) VerifyIdle(label bundle.Label, progress func(done int64) error) error {
	return d.with(d.Idle, os.O_RDONLY, func(p partitions) error { return p.verify(label, progress) })
}

// WriteIdle writes a bundle's content and reads it back, so progress counts to twice its size.
// GRUB is kept from the slot first, and the label comes last.
func (d Disk) WriteIdle(label bundle.Label, content io.Reader, progress func(done int64) error) error {
	// The disk is to blame for all but what the source or the caller brings about.
	var notTheDisk error
	err := d.with(d.Idle, os.O_RDWR, func(p partitions) error {
		for i, part := range label.Parts {
			if part.Size > p.room[i] {
				return fmt.Errorf("%s has room for %d MiB, and the bundle needs %d", d.Idle.Partitions()[i], p.room[i]>>20, part.Size>>20)
			}
		}
		var failure error
		notTheDisk = label.ReadContent(content, func(chunk bundle.Chunk) error {
			if chunk.Part == bundle.Boot && chunk.Offset == 0 {
				if failure = d.prefer(false); failure == nil {
					failure = p.setLabel(nil)
				}
			}
			if failure == nil {
				failure = WriteGently(p.files[chunk.Part], chunk.Data, chunk.Offset)
			}
			return errors.Join(failure, progress(chunk.Done))
		})
		if notTheDisk != nil {
			return failure
		}
		err := p.verify(label, func(done int64) error {
			notTheDisk = progress(label.Size() + done)
			return notTheDisk
		})
		switch {
		case err == nil:
			return p.setLabel(label.Text)
		case notTheDisk == nil:
			return fmt.Errorf("it does not read back as written: %w", err)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDisk, err)
	}
	return notTheDisk
}

// WriteGently syncs each MiB, so that etcd's own syncs never queue behind more, and keeps it out of memory.
func WriteGently(file *os.File, data []byte, offset int64) error {
	for piece := range slices.Chunk(data, 1<<20) {
		if _, err := file.WriteAt(piece, offset); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		forget(file, offset, len(piece))
		offset += int64(len(piece))
	}
	return nil
}

func forget(file *os.File, offset int64, length int) {
	_ = unix.Fadvise(int(file.Fd()), offset, int64(length), unix.FADV_DONTNEED) // It fails only for a pipe.
}
