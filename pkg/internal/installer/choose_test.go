package installer

import (
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/blockdev"
)

func TestOnlyABlankOrANamedDiskIsTakenUnasked(t *testing.T) {
	with := func(name, holds string, change func(*blockdev.Device)) disk {
		d := disk{blockdev.Device{Name: name, Serial: name, Model: "SSD", Size: 64 << 30, SectorSize: 512}, holds}
		if change != nil {
			change(&d.Device)
		}
		return d
	}
	blank, spare, windows := with("blank", "", nil), with("spare", "", nil), with("windows", "partitions", nil)
	node := with("node", "partitions", func(d *blockdev.Device) { d.Children = []blockdev.Device{{PartLabel: "nodeinit-seed"}} })
	stick := with("stick", "", func(d *blockdev.Device) { d.Removable = true })
	plugged := with("plugged", "", func(d *blockdev.Device) { d.Bus = "usb" })
	small := with("small", "", func(d *blockdev.Device) { d.Size = 1 << 30 })
	wide := with("wide", "", func(d *blockdev.Device) { d.SectorSize = 4096 })
	naming := func(serial string, erase bool) config.Config {
		return config.Config{Install: config.Install{Disk: config.DiskMatch{Serial: serial}, Erase: erase}}
	}
	for _, c := range []struct {
		disks          []disk
		config         config.Config
		want, obstacle string
	}{
		{disks: []disk{windows, blank, stick, small, wide}, want: "blank"},
		{disks: []disk{blank, spare}, config: config.Config{Disks: []config.Disk{{Match: config.DiskMatch{Serial: "blank"}}}}, want: "spare"},
		{disks: []disk{blank, spare}, config: naming("spare", false), want: "spare"},
		{disks: []disk{blank, windows}, config: naming("windows", true), want: "windows"},
		{obstacle: "no built-in disk is blank"},
		{disks: []disk{windows, stick, plugged}, obstacle: "no built-in disk is blank"},
		{disks: []disk{blank, spare}, obstacle: "several disks are blank"},
		{disks: []disk{blank, windows}, config: naming("windows", false), obstacle: "erase: true"},
		{disks: []disk{blank}, config: naming("windows", true), obstacle: "there is no disk with serial windows"},
		{disks: []disk{wide}, config: naming("wide", true), obstacle: "4096 bytes"},
		{disks: []disk{blank, windows}, config: config.Config{Install: config.Install{Disk: config.DiskMatch{Model: "SSD"}, Erase: true}}, obstacle: "several disks have"},
		{disks: []disk{blank, node}, obstacle: "already on node"},
		{disks: []disk{node}, config: naming("node", true), obstacle: "already on node"},
	} {
		if got, obstacle := choose(c.disks, c.config); got.Name != c.want || !strings.Contains(obstacle, c.obstacle) || (obstacle == "") != (c.want != "") {
			t.Errorf("of %v with %+v: got %q, %q", c.disks, c.config.Install, got.Name, obstacle)
		}
	}
}
