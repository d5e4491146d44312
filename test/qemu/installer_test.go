//go:build qemu && linux

package qemu

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// makeInstaller returns the path of a stick or an ISO, for a machine of that name.
func makeInstaller(t *testing.T, c *labtest.Cluster, file, hostname, block string) string {
	path := filepath.Join(t.TempDir(), file)
	c.WriteSeed(hostname, "role: worker\n"+block)
	c.Exec(lab.Client, "nodeinit", "flash", "--installer", labtest.Need(t, "NODEINIT_IMAGE"), path, "--seed", filepath.Join(c.Lab.SeedDir(), hostname), "--hostname", hostname, "--size", "4GiB")
	return path
}

// addUsedDisk returns the file, and a copy of it as it was.
func addUsedDisk(t *testing.T, c *labtest.Cluster, vm, serial string) (path, before string) {
	path, err := c.Lab.SecondDisk(vm, serial)
	labtest.Must(t, err)
	before = filepath.Join(t.TempDir(), "before")
	host(t, "sh", "-ec", `truncate -s 6G "$0"; echo ,,L | sfdisk -q "$0"; mkfs.ext4 -q -E offset=1048576 -d /etc/skel "$0" 1G; cp --sparse=always "$0" "$1"`, path, before)
	return path, before
}

func consoleOf(t *testing.T, c *labtest.Cluster, vm string) string {
	text, err := os.ReadFile(c.Machine(vm).Console)
	labtest.Must(t, err)
	return string(text)
}

func TestTheInstaller(t *testing.T) {
	cluster := upWithOneVoter(t)
	add := func(c *labtest.Cluster, firmware string, hardware lab.Hardware, options ...labtest.Option) string {
		hardware.Blank = true
		return c.Add("qemu:amd64:"+firmware, append(options, labtest.Hardware(hardware), labtest.NoSeed(), labtest.LeaveOff())...)[0]
	}

	t.Run("a stick fills the blank disk, and spares a used one", func(t *testing.T) {
		t.Parallel()
		c := cluster.With(t)
		stick := makeInstaller(t, c, "stick.raw", "stick", "")
		vm := add(c, "secure", lab.Hardware{Bus: "nvme", Installer: stick})
		used, before := addUsedDisk(t, c, vm, "used")
		c.On(lab.SameAddress, vm)
		defer c.Off(vm)
		waitJoined(c, "stick")
		expect(t, c, vm, "/dev/nvme0n1p7", "findmnt -no SOURCE /var")
		expect(t, c, vm, "1", "efibootmgr | grep -ic \"nodeinit.*$(lsblk -no PARTUUID /dev/nvme0n1p6)\"")
		expect(t, c, vm, "", "lsblk -no PARTUUID | grep . | sort | uniq -d")
		host(t, "cmp", used, before)
		// The stick is still in, and first in the boot order.
		labtest.Contains(t, "the console", consoleOf(t, c, vm), "it is installed on this machine")
		labtest.Equal(t, "the installations", strings.Count(consoleOf(t, c, vm), "Installing on"), 1)
		host(t, "sh", "-c", `mtype -i "$0@@4M" ::status.txt | grep -q 'Installed on /dev/nvme0n1'`, stick)
	})

	t.Run("a CD overwrites a used disk only on a person's word", func(t *testing.T) {
		t.Parallel()
		c := cluster.With(t)
		vm := add(c, "bios", lab.Hardware{Installer: makeInstaller(t, c, "cd.iso", "asked", "")})
		host(t, "qemu-io", "-c", "write -P 7 1M 1M", c.Machine(vm).Disk)
		before := filepath.Join(t.TempDir(), "before")
		host(t, "cp", c.Machine(vm).Disk, before)
		c.On(lab.SameAddress, vm)
		defer c.Off(vm)
		c.WaitConsole(vm, "holds data of an unknown kind")
		labtest.Must(t, c.Lab.Type(t.Context(), vm, "1"))
		c.WaitConsole(vm, "Type erase")
		host(t, "qemu-img", "compare", "--force-share", c.Machine(vm).Disk, before)
		labtest.Must(t, c.Lab.Type(t.Context(), vm, "erase"))
		waitJoined(c, "asked")
	})

	t.Run("a CD overwrites the disk that the seed names, also after a power cut", func(t *testing.T) {
		t.Parallel()
		c := cluster.With(t)
		vm := add(c, "secure", lab.Hardware{Installer: makeInstaller(t, c, "cd.iso", "named", "install: {disk: {serial: old}, erase: true}")})
		old, _ := addUsedDisk(t, c, vm, "old")
		c.On(lab.SameAddress, vm)
		defer c.Off(vm)
		c.WaitExec(lab.Client, "head -c 100 "+old+" | grep -aq 'not finished'")
		c.Off(vm)
		c.On(lab.SameAddress, vm)
		waitJoined(c, "named")
		expect(t, c, vm, "old", "lsblk -dno SERIAL /dev/$(lsblk -no PKNAME /run/nodeinit-disk/data)")
	})
}

// The lab's router is the DHCP server, and knows nothing of booting.
func TestNetworkBoot(t *testing.T) {
	cluster := upWithOneVoter(t, labtest.Set("netboot=true"))
	for _, firmware := range []string{"secure", "bios"} {
		t.Run("a blank machine with "+firmware, func(t *testing.T) {
			t.Parallel()
			c := cluster.With(t)
			vm := c.Add("qemu:amd64:"+firmware, labtest.Hardware(lab.Hardware{Blank: true, Netboot: "last"}), labtest.NoSeed())[0]
			defer c.Off(vm)
			var waiting api.Newcomer
			c.WaitStatus("it waits", func(status api.Status) error {
				for _, n := range status.Newcomers {
					if n.MAC == c.Machine(vm).MAC {
						waiting = n
					}
				}
				return labtest.Same(waiting.State, api.NewcomerWaiting)
			})
			labtest.Contains(t, "the status", c.Nodeinit("status"), "nodeinit node approve "+waiting.Name)
			labtest.Equal(t, "its disk", strings.Contains(output(t, "qemu-img", "map", "--force-share", "--output=json", c.Machine(vm).Disk), `"data": true`), false)
			if _, err := c.TryExec(lab.Client, "curl", "--fail", "http://"+c.Machine("n1").Address.String()+":9755/label"); err == nil {
				t.Error("a host that is not approved gets a file")
			}

			by := map[string]string{"secure": waiting.Name, "bios": waiting.MAC}[firmware]
			c.Nodeinit("node", "approve", by, "--hostname", firmware)
			node := waitJoined(c, firmware)
			labtest.Equal(t, "its version", node.Version, c.Node("n1").Version)
			labtest.Equal(t, "its address", node.Address, c.Machine(vm).Address.String())
		})
	}

	t.Run("a machine that tries the network first boots its own system", func(t *testing.T) {
		t.Parallel()
		c := cluster.With(t)
		vm := c.Add("qemu", labtest.Hardware(lab.Hardware{Netboot: "first"}), labtest.NoSeed())[0]
		defer c.Off(vm)
		listed := func(want bool) func(api.Status) error {
			return func(status api.Status) error {
				return labtest.Same(slices.ContainsFunc(status.Newcomers, func(n api.Newcomer) bool { return n.MAC == c.Machine(vm).MAC }), want)
			}
		}
		c.WaitStatus("it has tried the network", listed(true))
		c.WaitStatus("its own system has started", listed(false))
		expect(t, c, vm, "0", "grep -c nodeinit.medium /proc/cmdline || true")
	})
}
