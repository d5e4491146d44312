package seed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/seedfs"
)

// Read reads the seed in a file, a folder, an ISO or FAT image, the first FAT
// partition of a disk image, or a block device. It mounts and writes nothing.
func Read(path string) (*Seed, error) {
	s, err := readPath(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", ErrNotFound, err)
	} else if err != nil {
		return nil, err
	}
	var all combination
	if err := all.add(s); err != nil {
		return nil, err
	}
	seed, err := all.seed()
	if err != nil && len(s.files) == 0 {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return seed, err
}

func readPath(path string) (source, error) {
	f, err := os.Open(path)
	if err != nil {
		return source{}, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return readFolder(path)
	}
	if volume, found := seedfs.Locate(f); found {
		return readVolume(path, volume)
	}
	data, err := readAtMost(f, maxSize)
	if errors.Is(err, errTooLarge) {
		return source{}, fmt.Errorf("%s: larger than 16 MiB, and holds no ISO or FAT volume: make a seed smaller, and unpack or convert an image to raw", path)
	} else if err != nil {
		return source{}, err
	}
	name := cmp.Or(standardName(filepath.Base(path)), userData)
	s := source{place: path, files: map[string]file{name: {shownAs: path, data: data}}}
	beside := directory(filepath.Dir(path))
	names, _ := beside.names() // A chart's file then counts as missing.
	return s, s.collectCharts(names, beside.path, beside.open)
}

func readFolder(folder string) (source, error) {
	d := directory(folder)
	names, err := d.names()
	if err != nil {
		return source{}, err
	}
	return collect(folder, names, d.path, d.open)
}

type directory string

func (d directory) names() (names []string, _ error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (d directory) path(name string) string { return filepath.Join(string(d), name) }

func (d directory) open(name string) (io.ReadCloser, error) {
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(d.path(name)); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file, nor a link to one: replace it")
	}
	return os.Open(d.path(name))
}

func readVolume(place string, volume *seedfs.Volume) (source, error) {
	root, err := volume.Root()
	if err != nil {
		return source{}, fmt.Errorf("%s: %w", place, err)
	}
	return collect(place, root.Names(), func(name string) string { return place + ":" + name }, root.Open)
}
