package hardware

import (
	"context"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"time"
)

// smartPeriod is how often a disk is asked.
const smartPeriod = time.Hour

var (
	smartName = regexp.MustCompile(`^(sd[a-z]+|nvme\d+n\d+)$`)
	mmcName   = regexp.MustCompile(`^mmcblk\d+$`)
)

// survey asks a node's disks and file systems how they are.
type survey struct {
	// hardware is empty in a container, whose sys shows the host's disks.
	sys, hardware sysfs
	// mounted returns the devices of the node's own file systems.
	mounted func() []string
	// smartctl returns its JSON for a disk.
	smartctl func(ctx context.Context, disk string) string

	disks map[string]smartDisk
}

// smartDisk is a disk's last answer.
type smartDisk struct {
	diagnosis
	askedAt time.Time
	// activity differs from one round to the next if the disk has read or written.
	activity string
}

func (s *survey) take(ctx context.Context, now time.Time) map[string]diagnosis {
	found, disks := map[string]diagnosis{}, map[string]smartDisk{}
	for _, dir := range s.hardware.glob("block/*") {
		name := path.Base(dir)
		target, _ := fs.ReadLink(s.hardware.FS, dir)
		switch {
		case mmcName.MatchString(name):
			if d, isEMMC := s.hardware.emmc(dir); isEMMC {
				found[name] = d
			}
		case smartName.MatchString(name) && !strings.Contains(target, "/session"): // That is a pod's, over iSCSI.
			if disks[name] = s.ask(ctx, now, name); disks[name].answered {
				found[name] = disks[name].diagnosis
			}
		}
	}
	s.disks = disks
	for _, name := range s.mounted() {
		// A pool takes a whole disk, and so has that disk's name.
		d := found[name]
		if errors := s.sys.number("fs/ext4/" + name + "/errors_count"); errors > 0 {
			// The check at the next boot repairs it, and resets the count.
			d.fileErrors, d.failing = errors, "has errors in its file system"
		}
		d.fileErrors += s.sys.btrfsErrors(name)
		found[name] = d
	}
	return found
}

// ask leaves a disk alone unless it has worked since the last round. Even smartctl's look at its power mode can wake one behind a USB adapter.
func (s *survey) ask(ctx context.Context, now time.Time, name string) smartDisk {
	d, known := s.disks[name]
	before := d.activity
	const sectorsRead, sectorsWritten = 2, 6
	if stat := strings.Fields(s.hardware.text("block/" + name + "/stat")); len(stat) > sectorsWritten {
		d.activity = stat[sectorsRead] + " " + stat[sectorsWritten]
	}
	if known && d.activity != before && (d.askedAt.IsZero() || now.Sub(d.askedAt) >= smartPeriod) {
		d.askedAt = now
		if answer := parseSMART(s.smartctl(ctx, name)); answer.answered {
			d.diagnosis = answer
		}
	}
	return d
}

// emmc is false for an SD card, which tells nothing.
func (s sysfs) emmc(dir string) (d diagnosis, _ bool) {
	// Each of two kinds of cells has a step: 1 for the first tenth of its life, and 11 once that is over.
	for _, text := range strings.Fields(s.text(dir + "/device/life_time")) {
		if step := parseNumber(text); step >= 1 && step <= 11 {
			d.wear, d.rated = max(d.wear, float64(step-1)/10), true
		}
	}
	const warning, urgent = 2, 3
	spares := s.number(dir + "/device/pre_eol_info")
	if d.lowOnSpares = spares == warning; spares == urgent {
		d.failing = "has almost no spare blocks left"
	}
	return d, d.rated || spares > 0
}

// btrfsErrors adds up the failed reads, writes and flushes, and the blocks that came back wrong.
func (s sysfs) btrfsErrors(device string) (errors int64) {
	for _, link := range s.glob("fs/btrfs/*/devices/" + device) {
		for _, file := range s.glob(path.Dir(path.Dir(link)) + "/devinfo/*/error_stats") {
			for line := range strings.Lines(s.text(file)) {
				_, count, _ := strings.Cut(strings.TrimSpace(line), " ")
				errors += parseNumber(count)
			}
		}
	}
	return errors
}
