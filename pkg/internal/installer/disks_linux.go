package installer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/program"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/bundle"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
)

// steadyFor lets a slow disk appear, so that a quick one does not pass for the only one.
const steadyFor = 10 * time.Second

// awaitDisk returns once the rules or a person have chosen.
func (i *installer) awaitDisk(ctx context.Context, c config.Config) (disk, error) {
	i.say("Looking at the disks.")
	var listed string
	var disks []disk
	for said := ""; ctx.Err() == nil; {
		_, _ = program.Run(ctx, "udevadm", "settle", "--timeout=30") // A disk that is not done has no serial number yet, and so counts as new next time.
		devices, err := blockdev.List(ctx)
		if err != nil {
			return disk{}, err
		}
		if now := fmt.Sprint(devices); now != listed {
			listed, disks = now, inspect(ctx, devices)
			i.listen(ctx, steadyFor)
			continue
		}
		chosen, obstacle := choose(disks, c)
		if obstacle == "" {
			return chosen, nil
		}
		if text := question(disks, obstacle); text != said {
			said = text
			i.say(text)
		}
		if line, typed := i.listen(ctx, steadyFor); typed {
			if chosen, sure := i.confirm(ctx, disks, line); sure {
				return chosen, nil
			}
			said = ""
		}
	}
	return disk{}, ctx.Err()
}

func question(disks []disk, obstacle string) string {
	text := "Nothing has been written, because " + obstacle + ".\n"
	for n, d := range disks {
		text += fmt.Sprintf("  %d. %s\n", n+1, d.describe())
	}
	return text + "Or type a disk's number and Enter, to install there."
}

func (i *installer) confirm(ctx context.Context, disks []disk, line string) (_ disk, sure bool) {
	n, err := strconv.Atoi(line)
	if err != nil || n < 1 || n > len(disks) || disks[n-1].unfit() != "" {
		return disk{}, false
	}
	chosen := disks[n-1]
	if chosen.holds != "" {
		i.say(chosen.describe() + ". Type erase and Enter to lose all of that.")
		if word, _ := i.listen(ctx, 5*time.Minute); !strings.EqualFold(word, "erase") {
			return disk{}, false
		}
	}
	// Another disk may have taken its name meanwhile.
	devices, _ := blockdev.List(ctx)
	return chosen, slices.ContainsFunc(devices, func(d blockdev.Device) bool { return d.String() == chosen.String() })
}

// inspect leaves out the installer's own disk. One that cannot be read is not blank.
func inspect(ctx context.Context, devices []blockdev.Device) (disks []disk) {
	root, _ := os.Readlink(filepath.Join(slots.Dir, slots.A.Partitions()[bundle.Root])) // Without it, a stick counts as a node's disk.
	for _, device := range devices {
		if device.InUse() || slices.ContainsFunc(device.Children, func(p blockdev.Device) bool { return p.Name == root }) {
			continue
		}
		device, err := blockdev.Probe(ctx, device)
		blank := false
		if err == nil && device.Holds(true) == "" {
			blank, _ = blockdev.IsBlank(device)
		}
		if isUnfinished(device) {
			device.Children = nil
			disks = append(disks, disk{Device: device})
		} else {
			disks = append(disks, disk{device, device.Holds(blank)})
		}
	}
	return disks
}

func isUnfinished(device blockdev.Device) bool {
	file, err := os.Open(device.Name)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, chunkSize)
	_, err = file.ReadAt(start, 0)
	// A file system that was made since may have spared the first sector.
	return err == nil && device.FSType == "" && slices.Equal(start, unfinishedMark())
}
