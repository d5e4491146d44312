package seed

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/nodeinit/nodeinit/pkg/internal/seedfs"
)

const (
	noCloudLabel  = "cidata"
	partitionName = "nodeinit-seed"
	fatLabel      = "NODEINIT"
	seedFolder    = "var/lib/cloud/seed/nocloud"
)

// neverProbed are RAM disks, floppy drives, which are slow to say that they are empty, and network disks.
var neverProbed = regexp.MustCompile(`^(z?ram|fd|nbd|rbd)\d`)

// Find reads the seed of the Linux node that it runs on. It tries volumes
// labelled cidata, the image's seed partition and the NoCloud seed folder, and
// stops at the first with a nodeinit block; those before it add their hostname
// and keys. It needs no udev, and is cheap enough to poll.
func Find() (*Seed, error) { return FindIn("/") }

// FindIn is Find for a machine whose /sys, /proc, /dev and /var are under root.
func FindIn(root string) (*Seed, error) {
	hint := readBootHint(root)
	places := seedVolumes(root)
	places = append(places, optionalFolder(filepath.Join(root, seedFolder)))
	if hint.folder != "" {
		places = append(places, optionalFolder(filepath.Join(root, hint.folder)))
	}

	var all combination
	for _, read := range places {
		s, err := read()
		if err == nil {
			err = all.add(s)
		}
		// A broken source may hold the block that was meant, so a later one must not stand in.
		if err != nil {
			return nil, err
		}
		if all.blocks() != nil {
			break
		}
	}
	if err := all.add(hint.source()); err != nil {
		return nil, err
	}
	seed, err := all.seed()
	if errors.Is(err, ErrNotFound) && hint.remote {
		return nil, fmt.Errorf("%w (the URL in ds=nocloud is not fetched: put the seed on a %s volume)", err, noCloudLabel)
	}
	return seed, err
}

// place reads one candidate for the seed. A source without files is no error.
type place func() (source, error)

func optionalFolder(folder string) place {
	return func() (source, error) {
		s, err := readFolder(folder)
		if errors.Is(err, fs.ErrNotExist) {
			return source{}, nil
		}
		return s, err
	}
}

// seedVolumes returns the cidata volumes and then the seed partitions, each in the order of their names.
func seedVolumes(root string) []place {
	var noCloud, partitions []place
	class := filepath.Join(root, "sys/class/block")
	entries, _ := os.ReadDir(class) // A container may have none.
	for _, entry := range entries {
		name := entry.Name()
		if size := readAttribute(class, name, "size"); size == "0" || neverProbed.MatchString(name) {
			continue
		}
		uevent := pairs(strings.Split(readAttribute(class, name, "uevent"), "\n"))
		device := filepath.Join(root, "dev", cmp.Or(uevent["DEVNAME"], name))
		f, err := openDevice(device)
		if err != nil {
			continue
		}
		volume, formatted := seedfs.Probe(f)
		_ = f.Close()
		read := func() (source, error) { return readDevice(device) }
		switch {
		case !formatted:
		case strings.EqualFold(volume.Label, noCloudLabel):
			noCloud = append(noCloud, read)
		case uevent["PARTNAME"] == partitionName || strings.EqualFold(volume.Label, fatLabel):
			partitions = append(partitions, read)
		}
	}
	return append(noCloud, partitions...)
}

// openDevice does not block, or an optical drive would close its tray and wait for a disc.
func openDevice(device string) (*os.File, error) {
	return os.OpenFile(device, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

func readDevice(device string) (source, error) {
	f, err := openDevice(device)
	if err != nil {
		return source{}, err
	}
	defer func() { _ = f.Close() }()
	volume, formatted := seedfs.Probe(f)
	if !formatted {
		return source{}, nil // The medium has just been taken out.
	}
	return readVolume(device, volume)
}

// readAttribute returns a file of sysfs or procfs, or "" if there is none.
func readAttribute(path ...string) string {
	data, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(data))
}

func pairs(items []string) map[string]string {
	values := map[string]string{}
	for _, item := range items {
		key, value, _ := strings.Cut(item, "=")
		values[key] = value
	}
	return values
}
