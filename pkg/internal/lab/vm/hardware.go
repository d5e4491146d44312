//go:build linux

package vm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// Hardware is lab.Hardware, which says what each field means.
type Hardware struct {
	Bus, Card            string
	Blank                bool
	Installer, Netboot   string
	Watchdog, GuestAgent bool
}

// buses has each one's devices. The last takes the disk.
var buses = map[string][]string{
	"":     {"virtio-blk-pci,bootindex=1"},
	"sd":   {"sdhci-pci", "sd-card"},
	"nvme": {"nvme,serial=boot,bootindex=1"},
	"sata": {"ahci,id=sata", "ide-hd,bus=sata.0,bootindex=1"},
	"usb":  {"qemu-xhci,id=usb", "usb-storage,bus=usb.0,bootindex=1"},
	"scsi": {"virtio-scsi-pci,id=scsi", "scsi-hd,bus=scsi.0,bootindex=1"},
}

func (h Hardware) check() error {
	if buses[h.Bus] == nil {
		return fmt.Errorf("%q is not a bus; choose from %s", h.Bus, strings.Join(slices.Sorted(maps.Keys(buses))[1:], ", "))
	}
	return nil
}

func (m Machine) hardwareArguments(context.Context) ([]string, error) {
	h := m.Hardware
	args := []string{"-drive", "if=none,id=disk,format=qcow2,discard=unmap,file=" + filepath.Base(m.Disk), "-netdev", "tap,id=lan,fd=3"}
	devices := slices.Clone(buses[h.Bus])
	devices[len(devices)-1] += ",drive=disk"
	card := cmp.Or(h.Card, "virtio-net-pci") + ",netdev=lan,mac=" + m.Port.MAC
	if index, boots := map[string]string{"first": "0", "last": "2"}[h.Netboot]; boots {
		// A BIOS then starts over when nothing boots, as Proxmox has it do.
		args, card = append(args, "-boot", "reboot-timeout=1000"), card+",bootindex="+index
	}
	// UEFI has its own driver.
	if h.Netboot == "" || m.UEFI {
		card += ",romfile="
	}
	devices = append(devices, card, "virtio-rng-pci")
	if h.Installer != "" {
		args = append(args, "-drive", "if=none,id=installer,format=raw,file="+strings.ReplaceAll(h.Installer, ",", ",,"))
		if strings.HasSuffix(h.Installer, ".iso") {
			args[len(args)-1] += ",readonly=on"
			devices = append(devices, "virtio-scsi-pci,id=cd", "scsi-cd,bus=cd.0,drive=installer,bootindex=0")
		} else {
			devices = append(devices, "qemu-xhci,id=stick", "usb-storage,bus=stick.0,drive=installer,removable=on,bootindex=0")
		}
	}
	if h.Watchdog {
		devices = append(devices, "i6300esb")
	}
	if h.GuestAgent {
		args = append(args, "-chardev", "socket,id=agent,server=on,wait=off,path=agent.sock")
		devices = append(devices, "virtserialport,chardev=agent,name=org.qemu.guest_agent.0")
	}
	for _, device := range devices {
		args = append(args, "-device", device)
	}
	return args, nil
}

// Type presses the keys for a line of digits and lower-case letters, and then Enter.
func (m Machine) Type(ctx context.Context, line string) error {
	for _, key := range append(strings.Split(line, ""), "ret") {
		if err := m.monitor(ctx, "send-key", fmt.Sprintf(`{"keys":[{"type":"qcode","data":%q}]}`, key)); err != nil {
			return err
		}
	}
	return nil
}
