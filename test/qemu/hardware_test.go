//go:build qemu && linux

package qemu

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const bootID = "/proc/sys/kernel/random/boot_id"

// upWithOneVoter returns a control plane for VMs to join.
func upWithOneVoter(t *testing.T, options ...labtest.Option) *labtest.Cluster {
	return labtest.Up(t, "1", append(options, labtest.Set("controlPlanes=1"))...)
}

// waitJoined is for a machine of which the lab does not know the seed, or the address.
func waitJoined(c *labtest.Cluster, name string) (node api.Node) {
	c.WaitStatus(name+" is Ready", func(status api.Status) error {
		node, _ = status.Node(name)
		return labtest.Same(node.Ready, true)
	})
	return node
}

func TestTheDiskBootsFromEachBus(t *testing.T) {
	cluster := upWithOneVoter(t)
	for _, machine := range []struct{ bus, firmware, diskDriver, card, cardDriver string }{
		{"sd", "bios", "sdhci-pci", "rtl8139", "8139cp"},
		{"nvme", "uefi", "nvme", "e1000e", "e1000e"},
		{"sata", "bios", "ahci", "vmxnet3", "vmxnet3"},
		{"usb", "uefi", "xhci_hcd", "e1000", "e1000"},
		{"scsi", "bios", "virtio_scsi", "pcnet", "pcnet32"},
	} {
		t.Run(machine.bus, func(t *testing.T) {
			t.Parallel()
			c := cluster.With(t)
			vm := c.Add("qemu:amd64:"+machine.firmware, labtest.Hardware(lab.Hardware{Bus: machine.bus, Card: machine.card}), labtest.DiskSize(4<<30), labtest.NoWait())[0]
			defer c.Off(vm)
			waitJoined(c, vm)
			labtest.Contains(t, "the disk's drivers", c.Exec(vm, "sh", "-c", "udevadm info --attribute-walk $(findmnt -no SOURCE /var)"), `DRIVERS=="`+machine.diskDriver+`"`)
			expect(t, c, vm, machine.cardDriver, "basename $(readlink /sys/class/net/en*/device/driver)")
			expect(t, c, vm, "", "systemctl --failed --plain --no-legend")
		})
	}
}

func TestAMachineHasWhatRealOnesNeed(t *testing.T) {
	c := upWithOneVoter(t)
	vm := c.Add("qemu", labtest.Hardware(lab.Hardware{Bus: "usb", Watchdog: true, GuestAgent: true}), labtest.LeaveOff())[0]
	// This twin has the same UUIDs, and appears first.
	twin, err := c.Lab.SecondDisk(vm, "twin")
	labtest.Must(t, err)
	host(t, "cp", "--sparse=always", labtest.Need(t, "NODEINIT_IMAGE"), twin)
	c.On(lab.SameAddress, vm)
	c.WaitReady()

	t.Run("it stays on the disk that GRUB came from", func(t *testing.T) {
		expect(t, c.With(t), vm, "/dev/sda7", "findmnt -no SOURCE /var")
		host(t, "cmp", labtest.Need(t, "NODEINIT_IMAGE"), twin)
		labtest.Contains(t, "the table", c.With(t).Exec(vm, "sfdisk", "--dump", "/dev/sda"), "first-lba: 34\n")
	})
	t.Run("graphics drivers load", func(t *testing.T) {
		expect(t, c.With(t), vm, "", "modprobe -a i915 xe amdgpu iwlmvm rtw89_8852be mt7921e && modprobe -r amdgpu xe i915")
	})
	t.Run("the guest agent answers, and runs no command", func(t *testing.T) {
		agent, err := net.Dial("unix", filepath.Join(filepath.Dir(c.Machine(vm).Disk), "agent.sock"))
		labtest.Must(t, err)
		defer agent.Close()
		answers := bufio.NewReader(agent)
		for command, want := range map[string]string{"guest-network-get-interfaces": c.Machine(vm).Address.String(), "guest-fsfreeze-freeze": "disabled", "guest-exec": "disabled"} {
			_, _ = fmt.Fprintf(agent, `{"execute":%q}`+"\n", command)
			answer, _ := answers.ReadString('\n')
			labtest.Contains(t, command, answer, want)
		}
	})
	t.Run("a report names the machine", func(t *testing.T) {
		report := c.With(t).Exec(lab.Client, "sh", "-c", `nodeinit support -o "$0" 2>/dev/null && unzip -p "$0" '*/system.txt'`, filepath.Join(t.TempDir(), "support.zip"))
		for _, want := range []string{"sys_vendor:QEMU", "Secure Boot: no UEFI", "xhci_hcd", "i6300ESB"} {
			labtest.Contains(t, "the report", report, want)
		}
	})
	t.Run("the watchdog resets it when it freezes", func(t *testing.T) {
		c := c.With(t)
		boot := c.Exec(vm, "cat", bootID)
		c.Exec(vm, "systemd-run", "--on-active=1", "sh", "-c", "sync; sysctl kernel.panic=0; echo c >/proc/sysrq-trigger")
		c.WaitExec(vm, "! grep -x "+boot+" "+bootID)
	})
	t.Run("a copy of its disk becomes another machine", func(t *testing.T) {
		c := c.With(t)
		const identity = "cat /etc/machine-id /etc/iscsi/initiatorname.iscsi; mkdir -p /var/lib/ssh; /usr/lib/nodeinit/ssh-host-key; cat /var/lib/ssh/*.pub; sync"
		original := c.WaitExec(vm, identity)
		c.Off(vm)
		labtest.Must(t, os.Remove(twin))
		clone := c.Add("qemu", labtest.LeaveOff())[0]
		host(t, "cp", c.Machine(vm).Disk, c.Machine(clone).Disk)
		c.On(lab.SameAddress, vm)
		c.WaitReady()
		c.On(lab.SameAddress, clone)
		waitJoined(c, clone)
		for line := range strings.Lines(c.Exec(clone, "sh", "-c", identity)) {
			if strings.Contains(original, strings.TrimSpace(line)) {
				t.Errorf("both have %s", line)
			}
		}
	})
}

// The machine has two simulated radios. One is the access point, in a namespace of its own with the cable.
func TestAMachineJoinsOverWiFi(t *testing.T) {
	c := upWithOneVoter(t)
	userData, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "user-data"))
	labtest.Must(t, err)
	vm := c.Add("qemu", labtest.NoWait(), labtest.Files(map[string][]byte{
		"user-data": userData, "meta-data": []byte("local-hostname: radio"),
		// This is how Imager has written Café.
		"network-config": []byte(`{version: 2, ethernets: {cable: {match: {name: "en*"}}}, wifis: {wlan0: {dhcp4: true, access-points: {"Caf\xC3\xA9": {password: open-sesame}}}}}`),
	}))[0]
	c.WaitExec(vm, "systemctl is-active systemd-udevd && ls -d /sys/class/net/en*")
	c.Exec(vm, "sh", "-ec", `cable=$(basename /sys/class/net/en*)
		modprobe mac80211_hwsim radios=2; udevadm settle
		ip netns add ap; iw phy phy1 set netns name ap; ip link set $cable netns ap
		ip -n ap link add br0 up type bridge; ip -n ap link set $cable master br0 up
		printf 'network={\nssid="Café"\nmode=2\nfrequency=2412\nkey_mgmt=WPA-PSK\nproto=RSN\npairwise=CCMP\npsk="open-sesame"\n}\n' >/run/ap.conf
		systemd-run ip netns exec ap wpa_supplicant -i wlan1 -b br0 -c /run/ap.conf`)
	c.WaitExec(vm, "ip -n ap link set wlan1 master br0")
	node := waitJoined(c, "radio")
	labtest.Contains(t, "the radio", c.Exec(vm, "ip", "address", "show", "wlan0"), node.Address+"/")
	expect(t, c, vm, "Power save: off", "iw dev wlan0 get power_save")

	// Another link's address must not be answered for.
	c.Exec(vm, "sh", "-ec", "ip link add other up type dummy; ip address add 10.77.0.249/32 dev other")
	if _, err := c.TryExec("n1", "curl", "--max-time", "5", "http://10.77.0.249:9748/metrics"); err == nil {
		t.Error("the radio answers for another link's address")
	}
	c.Exec("n1", "curl", "--silent", "--max-time", "30", "http://"+node.Address+":9748/metrics")
}

func TestKernelArgsTakeEffectAndBadOnesAreUndone(t *testing.T) {
	c := upWithOneVoter(t)
	vm := c.Add("qemu", labtest.Set("role=worker", "kernelArgs=[pcie_aspm=off]"))[0]
	labtest.Contains(t, "the first seed's", c.Exec(vm, "cat", "/proc/cmdline"), " pcie_aspm=off ")
	apply := func(args string) (string, error) {
		c.WriteSeed("next", "role: worker\ncontrolPlanes: 1\nkernelArgs: "+args)
		return c.TryExec(lab.Client, "sh", "-c", "nodeinit apply --yes --seed "+filepath.Join(c.Lab.SeedDir(), "next")+" --machine "+vm+" 2>&1")
	}
	_, err := apply("mitigations=off memmap=4K$0x1000")
	labtest.Must(t, err)
	expect(t, c, vm, "mitigations=off memmap=4K$0x1000", "grep -o 'mitig.*1000\\|pcie_aspm' /proc/cmdline")

	// With the first, GRUB has no room for the initrd. With the second, the kernel panics.
	for _, bad := range []string{"mem=80M", "module_blacklist=dm_verity"} {
		output, err := apply(bad)
		if err == nil {
			t.Errorf("%s has passed", bad)
		}
		labtest.Contains(t, "the result", output, "did not finish a boot with those kernelArgs")
		expect(t, c, vm, "mitigations=off", "grep -o 'mitigations=off\\|"+bad+"' /proc/cmdline")
	}
	labtest.Contains(t, "the console", consoleOf(t, c, vm), "Kernel panic")
}
