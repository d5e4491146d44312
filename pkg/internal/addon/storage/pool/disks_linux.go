package pool

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

// attachDisks mounts the seed's disks, and returns their pools. If a volume is lacking it mounts every other pool too:
// a disk that the seed no longer names, or that of a machine which was flashed again.
func (s *Set) attachDisks(ctx context.Context, listed []config.Disk, lacking bool) (pools []string, trouble health.Condition) {
	if len(listed) == 0 && !lacking {
		return nil, trouble
	}
	disks, err := blockdev.List(ctx)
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
		if lacking && isPool(disk) && !slices.Contains(pools, disk.UUID) {
			trouble = cmp.Or(trouble, s.attach(ctx, disk))
		}
	}
	return pools, trouble
}

// prepare formats a disk only if it is blank.
func (s *Set) prepare(ctx context.Context, disk blockdev.Device) (blockdev.Device, health.Condition) {
	for id, p := range s.mounted.Get() {
		if p.device == disk.Name {
			disk.UUID = id
			return disk, health.Condition{}
		}
	}
	disk, err := blockdev.Probe(ctx, disk)
	if err == nil && !isPool(disk) {
		if disk.InUse() {
			return disk, unusable(fmt.Sprintf("the disk %s is in use, so it takes no volumes", disk), "Name another under `disks`, with `nodeinit apply --machine`.")
		}
		var blank bool
		if disk.Holds(true) == "" {
			blank, err = blockdev.IsBlank(disk)
		}
		if err == nil && disk.Holds(blank) != "" {
			return disk, unusable(fmt.Sprintf("the disk %s holds %s, so it is left alone and takes no volumes", disk, disk.Holds(blank)),
				fmt.Sprintf("To erase it, run `nodeinit volume format %s %q`.", s.Node(), handleOf(disk)))
		} else if err == nil {
			disk, err = formatDisk(ctx, disk)
		}
	}
	if err != nil {
		return disk, unusable(fmt.Sprintf("cannot prepare the disk %s: %v", disk, err), "It is tried again. Check the disk, its cable and its power.")
	}
	return disk, s.attach(ctx, disk)
}

func formatDisk(ctx context.Context, disk blockdev.Device) (blockdev.Device, error) {
	slog.Info("formatting a disk for volumes", "disk", disk.String())
	if err := format(ctx, disk.Name); err != nil {
		return disk, err
	}
	return blockdev.Probe(ctx, disk)
}

func (s *Set) attach(ctx context.Context, disk blockdev.Device) health.Condition {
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
	disks, err := blockdev.List(ctx)
	if err != nil {
		return "", err
	}
	named := slices.DeleteFunc(slices.Clone(disks), func(d blockdev.Device) bool { return !strings.EqualFold(handleOf(d), handle) })
	if len(named) > 1 {
		return "", rpc.BadRequest("several disks have the serial number %q: %s; unplug all but one", handle, listDisks(named))
	}
	for _, entry := range s.Config.Get().Disks {
		disk, problem := choose(entry.Match, disks)
		if problem.Code != "" || !strings.EqualFold(handleOf(disk), handle) {
			continue
		}
		if disk.InUse() {
			return "", rpc.BadRequest("the disk %s is in use", disk)
		}
		description = fmt.Sprintf("%s, which holds %s", disk, disk.Holds(false))
		if dryRun {
			return description, nil
		}
		if _, err = program.Run(ctx, "wipefs", "--all", disk.Name); err == nil {
			err = format(ctx, disk.Name, "--force")
		}
		s.orders.Update(func(n *int) { *n++ })
		return description, err
	}
	return "", rpc.BadRequest("no disk under `disks` has the serial number %q; the machine has %s", handle, listDisks(disks))
}
