package auditlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

const (
	// Dir is on the data partition, and outlasts a reset.
	Dir = "/var/lib/nodeinit/audit"
	// fileSize bounds each of the two files.
	fileSize = 8 << 20
	poll     = 500 * time.Millisecond
)

// Log is a folder with the current file and the one before. Several processes may append to it.
type Log string

func (l Log) current() string { return filepath.Join(string(l), "log") }

// Append adds entries.
func (l Log) Append(entries ...Entry) error {
	var text []byte
	for _, entry := range entries {
		text = fmt.Appendln(text, entry)
	}
	if len(text) == 0 {
		return nil
	}
	return l.locked(func() error {
		if info, err := os.Stat(l.current()); err == nil && info.Size()+int64(len(text)) >= fileSize {
			if err := os.Rename(l.current(), l.current()+".1"); err != nil {
				return err
			}
		}
		file, err := os.OpenFile(l.current(), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		if endsMidLine(file) {
			text = append([]byte("\n"), text...)
		}
		_, err = file.Write(text)
		return errors.Join(err, file.Sync(), file.Close())
	})
}

// endsMidLine is true after a write that a power failure or a full disk has cut short.
func endsMidLine(file *os.File) bool {
	last := make([]byte, 1)
	end, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = file.ReadAt(last, end-1)
	}
	return err == nil && last[0] != '\n'
}

func (l Log) locked(do func() error) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(string(l))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	return do()
}

// Copy writes the last lines, or with zero all. To follow is to go on until ctx ends.
func (l Log) Copy(ctx context.Context, to io.Writer, lines int, follow bool) error {
	var at position
	for first := true; first || follow && watch.Wait(ctx, poll); first = false {
		var text []byte
		err := l.locked(func() (err error) {
			text, at, err = l.readFrom(at)
			return err
		})
		if first && lines > 0 {
			all := slices.Collect(bytes.Lines(text))
			text = bytes.Join(all[max(len(all)-lines, 0):], nil)
		}
		if err == nil {
			_, err = to.Write(text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// position is how much of which file has been read.
type position struct {
	file   os.FileInfo
	offset int64
}

func (l Log) readFrom(from position) (text []byte, next position, _ error) {
	next = from
	paths := []string{l.current() + ".1", l.current()}
	if info, err := os.Stat(l.current()); err == nil && os.SameFile(info, from.file) {
		paths = paths[1:]
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, from, err
		}
		defer file.Close()
		if next.file, err = file.Stat(); err != nil {
			return nil, from, err
		}
		start := int64(0)
		if next.offset = next.file.Size(); os.SameFile(next.file, from.file) {
			start = from.offset
		}
		more, err := io.ReadAll(io.NewSectionReader(file, start, next.offset-start))
		if err != nil {
			return nil, from, err
		}
		text = append(text, more...)
	}
	return text, next, nil
}
