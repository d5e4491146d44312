package backup

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
)

var errNoRoom = errors.New("the disk is too full")

// folder is the backups of one cluster on this node's disk.
type folder struct {
	dir, cluster string
	measure      func(dir string) (space, error)
}

func measureDisk(dir string) (space, error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return space{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := uint64(stat.Bsize)
	return space{total: int64(stat.Blocks * block), free: int64(stat.Bavail * block)}, nil
}

// RoomIn returns what copies of volumes and images may still take of the disk that a folder is on.
func RoomIn(dir string) int64 {
	disk, _ := measureDisk(dir) // What cannot be measured has no room.
	return disk.roomForCopies()
}

func (f folder) path(e entry) string { return filepath.Join(f.dir, e.name()) }

func (f folder) list() ([]entry, error) {
	files, err := os.ReadDir(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, file := range files {
		if file.Type().IsRegular() {
			names = append(names, file.Name())
		}
	}
	return entries(f.cluster, names), nil
}

// add makes what write writes durable, under the name that is asked for once it
// is whole. It starts only if there is room for one like the previous.
func (f folder) add(previous entry, write func(io.Writer) error, named func() entry) error {
	if err := f.create(); err != nil {
		return err
	}
	// One fixed name, so that power cuts cannot pile up unfinished files.
	partial := filepath.Join(f.dir, ".partial.backup")
	if err := os.Remove(partial); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var expected int64
	if info, err := os.Stat(f.path(previous)); err == nil {
		expected = info.Size()
	}
	if err := f.checkRoom(expected); err != nil {
		return err
	}
	file, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	guarded := &guardedWriter{folder: f, file: file}
	err = write(guarded)
	switch {
	case guarded.err != nil:
		err = guarded.err
	case err != nil:
	case guarded.written == 0:
		err = errors.New("the backup came out empty")
	default:
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return state.Rename(partial, f.path(named()))
}

// create syncs the parent too, or a backup could vanish with its new folder.
func (f folder) create() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	parent, err := os.Open(filepath.Dir(filepath.Clean(f.dir)))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

func (f folder) checkRoom(size int64) error {
	disk, err := f.measure(f.dir)
	if err != nil || disk.fits(size) {
		return err
	}
	return fmt.Errorf("%w: backups leave %s free", errNoRoom, humanize.IBytes(uint64(disk.reserve())))
}

func (f folder) prune(keep int) error {
	all, err := f.list()
	for _, old := range expired(all, keep) {
		err = errors.Join(err, os.Remove(f.path(old)))
	}
	return err
}

// guardedWriter stops before the disk's reserve, as a backup's size is not known beforehand.
type guardedWriter struct {
	folder  folder
	file    *os.File
	written int64
	err     error
}

func (g *guardedWriter) Write(p []byte) (n int, err error) {
	if g.err == nil {
		g.err = g.folder.checkRoom(int64(len(p)))
	}
	if g.err == nil {
		n, g.err = g.file.Write(p)
		g.written += int64(n)
	}
	return n, g.err
}

// Keep takes a backup outside the schedule, and returns its path. The last three of each prefix stay.
func Keep(dir, prefix string, write func(io.Writer) error) (string, error) {
	disk := folder{dir: dir, cluster: prefix, measure: measureDisk}
	all, err := disk.list()
	if err != nil {
		return "", err
	}
	made := entry{cluster: prefix, sequence: newest(all).sequence + 1, taken: time.Now(), id: rand.Uint32()}
	if err := disk.add(newest(all), write, func() entry { return made }); err != nil {
		return "", err
	}
	return disk.path(made), disk.prune(3)
}
