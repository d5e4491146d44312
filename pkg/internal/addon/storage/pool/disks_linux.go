package pool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

func listDevices(ctx context.Context) ([]device, error) {
	text, err := Run(ctx, "lsblk", "--json", "--bytes", "--paths", "--tree", "--output", "NAME,TYPE,SERIAL,WWN,MODEL,SIZE,LABEL,UUID,FSTYPE,MOUNTPOINTS")
	var listing struct{ BlockDevices []device }
	if err == nil {
		err = json.Unmarshal([]byte(cmp.Or(text, "{}")), &listing)
	}
	return slices.DeleteFunc(listing.BlockDevices, func(d device) bool { return d.Type != "disk" || d.Size == 0 }), err
}

// probe reads the disk itself, since what udev has told lsblk may be from before it was last written.
func probe(ctx context.Context, d device) (device, error) {
	const nothingFound = 2
	text, err := Run(ctx, "blkid", "--probe", "--output", "export", d.Name)
	if failed, exited := errors.AsType[*exec.ExitError](err); exited && failed.ExitCode() == nothingFound {
		err = nil
	}
	found := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		found[key] = value
	}
	if d.FSType, d.Label, d.UUID = found["TYPE"], found["LABEL"], found["UUID"]; found["PTTYPE"] != "" {
		d.FSType = "a partition table"
	}
	return d, err
}

// isBlank reads both ends and samples between them. An encrypted disk has no signature, and a damaged one may have lost its own.
func isBlank(d device) (bool, error) {
	const samples, sampleSize, btrfsMirror = 64, 1 << 20, 64 << 20
	disk, err := os.Open(d.Name)
	if err != nil {
		return false, err
	}
	defer disk.Close()
	last := max(0, d.Size-sampleSize)
	offsets := []int64{last, min(sampleSize, last), min(btrfsMirror, last)}
	for i := range int64(samples) {
		offsets = append(offsets, last/samples*i)
	}
	sample := make([]byte, min(sampleSize, d.Size))
	for _, offset := range offsets {
		if _, err := disk.ReadAt(sample, offset); err != nil {
			return false, err
		}
		// Erased flash reads as either.
		if bytes.Count(sample, []byte{0}) != len(sample) && bytes.Count(sample, []byte{0xff}) != len(sample) {
			return false, nil
		}
	}
	return true, nil
}

// attachDisks mounts the seed's disks, and returns their pools. If a volume is lacking it mounts every other pool too:
// a disk that the seed no longer names, or that of a machine which was flashed again.
func (s *Set) attachDisks(ctx context.Context, listed []config.Disk, lacking bool) (pools []string, trouble health.Condition) {
	if len(listed) == 0 && !lacking {
		return nil, trouble
	}
	disks, err := listDevices(ctx)
	if err != nil && len(listed) > 0 {
		return nil, unusable(fmt.Sprintf("cannot list the disks: %v", err), "It is tried again.")
	}
	for _, entry := range listed {
		disk, problem := choose(entry.Match, disks)
		if problem.Code == "" {
			if disk, problem = s.prepare(ctx, disk); problem.Code == "" {
				pools = append(pools, disk.UUID)
			}
		}
		trouble = cmp.Or(trouble, problem)
	}
	for _, disk := range disks {
		if lacking && disk.isPool() && !slices.Contains(pools, disk.UUID) {
			trouble = cmp.Or(trouble, s.attach(ctx, disk))
		}
	}
	return pools, trouble
}

// prepare formats a disk only if it is blank.
func (s *Set) prepare(ctx context.Context, disk device) (device, health.Condition) {
	for id, p := range s.mounted.Get() {
		if p.device == disk.Name {
			disk.UUID = id
			return disk, health.Condition{}
		}
	}
	disk, err := probe(ctx, disk)
	if err == nil && !disk.isPool() {
		if disk.inUse() {
			return disk, unusable(fmt.Sprintf("the disk %s is in use, so it takes no volumes", disk), "Name another under `disks`, with `nodeinit apply --machine`.")
		}
		var blank bool
		if disk.holds(true) == "" {
			blank, err = isBlank(disk)
		}
		if err == nil && disk.holds(blank) != "" {
			return disk, unusable(fmt.Sprintf("the disk %s holds %s, so it is left alone and takes no volumes", disk, disk.holds(blank)),
				fmt.Sprintf("To erase it, run `nodeinit volume format %s %q`.", s.Node(), disk.handle()))
		} else if err == nil {
			disk, err = formatDisk(ctx, disk)
		}
	}
	if err != nil {
		return disk, unusable(fmt.Sprintf("cannot prepare the disk %s: %v", disk, err), "It is tried again. Check the disk, its cable and its power.")
	}
	return disk, s.attach(ctx, disk)
}

func formatDisk(ctx context.Context, disk device) (device, error) {
	slog.Info("formatting a disk for volumes", "disk", disk.String())
	if err := format(ctx, disk.Name); err != nil {
		return disk, err
	}
	return probe(ctx, disk)
}

func (s *Set) attach(ctx context.Context, disk device) health.Condition {
	if _, mounted := s.mounted.Get()[disk.UUID]; mounted {
		return health.Condition{}
	}
	p, err := mount(ctx, disk.Name, filepath.Join(s.Dir, disk.UUID), mountOptions)
	if err != nil {
		return unusable(fmt.Sprintf("cannot mount the disk %s, so the pods of its volumes wait: %v", disk, err), "It is tried again, and is not formatted. See `nodeinit logs "+s.Node()+" kernel`.")
	}
	s.add(disk.UUID, p)
	return health.Condition{}
}

// Format erases one of the seed's disks, for it to be taken as a blank one is. A dry run only says what it holds.
func (s *Set) Format(ctx context.Context, handle string, dryRun bool) (description string, _ error) {
	s.attaching.Lock()
	defer s.attaching.Unlock()
	disks, err := listDevices(ctx)
	if err != nil {
		return "", err
	}
	named := slices.DeleteFunc(slices.Clone(disks), func(d device) bool { return !strings.EqualFold(d.handle(), handle) })
	if len(named) > 1 {
		return "", rpc.BadRequest("several disks have the serial number %q: %s; unplug all but one", handle, listDisks(named))
	}
	for _, entry := range s.Config.Get().Disks {
		disk, problem := choose(entry.Match, disks)
		if problem.Code != "" || !strings.EqualFold(disk.handle(), handle) {
			continue
		}
		if disk.inUse() {
			return "", rpc.BadRequest("the disk %s is in use", disk)
		}
		description = fmt.Sprintf("%s, which holds %s", disk, disk.holds(false))
		if dryRun {
			return description, nil
		}
		if _, err = Run(ctx, "wipefs", "--all", disk.Name); err == nil {
			err = format(ctx, disk.Name, "--force")
		}
		s.orders.Update(func(n *int) { *n++ })
		return description, err
	}
	return "", rpc.BadRequest("no disk under `disks` has the serial number %q; the machine has %s", handle, listDisks(disks))
}
