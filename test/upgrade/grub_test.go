//go:build upgrade && linux

package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The voter is a container, on which the bad releases work. The worker boots through the real GRUB.
func TestThroughGRUB(t *testing.T) {
	cluster := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	vm := cluster.Add("qemu", labtest.Set("role=worker"))[0]
	cluster.Timeout = 30 * time.Minute
	a := cluster.Node(vm).Version
	screen := &console{path: cluster.Machine(vm).Console}
	screen.news(t)

	t.Run("a power cut in the write, and a corrupt root", func(t *testing.T) {
		c := cluster.With(t)
		c.Nodeinit("upgrade", "--yes", "--no-wait", bundleOf(t, "corrupt"))
		waitStep(c, vm, "writing", 10)
		c.Off(vm)
		c.On(lab.SameAddress, vm)
		// The rollout may have passed it over while it booted, so the reason is the node's.
		waitStep(c, vm, "failed", 0)
		labtest.Contains(t, "the reasons", fmt.Sprint(waitEnd(c).Nodes), "it fell back to "+a+" twice")
		news := screen.news(t)
		labtest.Equal(t, "the slots booted", slotsBooted(news), "ababa")
		labtest.Contains(t, "the console", news, "data block 0 is corrupted")
		expectVersions(t, c, a, vm)
	})

	t.Run("a hang, and a broken daemon", func(t *testing.T) {
		c := cluster.With(t)
		sh(c, vm, "echo hang >/var/lib/fault; sync")
		c.Nodeinit("upgrade", "--yes", "--no-wait", "--trial-timeout=2m", bundleOf(t, "broken"))
		labtest.Contains(t, "the reason", waitEnd(c).Reason, "its daemon kept exiting (panic: this build is broken)")
		news := screen.news(t)
		labtest.Equal(t, "the slots booted", slotsBooted(news), "baba")
		labtest.Contains(t, "the console", news, "this system hangs on trial")
		expectVersions(t, c, a, vm)
	})

	t.Run("a power cut on trial, and a good upgrade", func(t *testing.T) {
		c := cluster.With(t)
		c.Nodeinit("upgrade", "--yes", "--no-wait", bundleOf(t, "b"))
		waitStep(c, vm, "trial", 0)
		c.Off(vm)
		c.On(lab.SameAddress, vm)
		labtest.Equal(t, "the end", waitEnd(c).State, api.UpgradeDone)
		labtest.Equal(t, "the slots booted", slotsBooted(screen.news(t)), "bab")

		c.Off(vm)
		c.On(lab.SameAddress, vm)
		c.WaitReady()
		labtest.Contains(t, "the boot after it", screen.news(t), "booting slot b, 2 more tries")
		expectVersions(t, c, "b", vm)
		labtest.Equal(t, "failed units", sh(c, vm, "systemctl --failed --plain --no-legend"), "")
		c.Serve("probe", vm)
	})
}

type console struct {
	path string
	read int
}

// news returns what has been written since the last call.
func (c *console) news(t *testing.T) string {
	all, err := os.ReadFile(c.path)
	labtest.Must(t, err)
	news := string(all[c.read:])
	c.read = len(all)
	return news
}

func slotsBooted(console string) string {
	var slots strings.Builder
	for _, match := range regexp.MustCompile(`booting slot (.), `).FindAllStringSubmatch(console, -1) {
		slots.WriteString(match[1])
	}
	return slots.String()
}

// An upgrade leaves the boot loader and the partition table as they were flashed.
func TestTheLastReleasesGRUBBootsThisOne(t *testing.T) {
	old := labtest.Image(labtest.Need(t, "NODEINIT_LAST_RELEASE"))
	c := labtest.Up(t, "1", old, labtest.Set("controlPlanes=1"))
	vm := c.Add("qemu:amd64:uefi", old, labtest.Set("role=worker"))[0]
	c.Timeout = 30 * time.Minute
	c.Nodeinit("upgrade", "--yes", "--no-wait", strings.TrimSuffix(labtest.Need(t, "NODEINIT_IMAGE"), ".raw")+".bundle")
	labtest.Equal(t, "the end", waitEnd(c).State, api.UpgradeDone)
	c.WaitCurrent()

	c.WriteSeed("next", "role: worker\ncontrolPlanes: 1\nkernelArgs: [pcie_aspm=off]")
	c.Exec(lab.Client, "nodeinit", "apply", "--yes", "--seed", filepath.Join(c.Lab.SeedDir(), "next"), "--machine", vm)
	labtest.Contains(t, "the kernel's arguments", sh(c, vm, "cat /proc/cmdline"), " pcie_aspm=off ")
	labtest.Equal(t, "the slots booted", slotsBooted((&console{path: c.Machine(vm).Console}).news(t)), "abb")
}
