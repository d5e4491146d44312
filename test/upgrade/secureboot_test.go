//go:build upgrade && linux

package upgrade

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestUnderSecureBoot(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	vm := c.Add("qemu:amd64:secure", labtest.Set("role=worker"))[0]
	c.Timeout = 30 * time.Minute
	a, screen := c.Node(vm).Version, &console{path: c.Machine(vm).Console}
	expectSecure := func(version string) {
		t.Helper()
		expectVersions(t, c, version, vm)
		labtest.Contains(t, "the lockdown", sh(c, vm, "cat /sys/kernel/security/lockdown"), "[integrity]")
		labtest.Equal(t, "failed units", sh(c, vm, "systemctl --failed --plain --no-legend"), "")
	}
	expectSecure(a)
	c.Serve("probe", vm)
	c.Kubectl("delete", "pod", "probe", "--wait=false")

	c.Nodeinit("upgrade", "--yes", "--no-wait", bundleOf(t, "b"))
	labtest.Equal(t, "the upgrade", waitEnd(c).State, api.UpgradeDone)
	expectSecure("b")
	c.Nodeinit("rollback", "--yes")
	expectSecure(a)
	labtest.Equal(t, "the slots booted", slotsBooted(screen.news(t)), "aba")

	// An altered kernel is refused, and the other slot takes over.
	sh(c, vm, `boot=/run/nodeinit-disk/boot-a; dd if=/dev/urandom of=$boot bs=4096 count=1 seek=$(debugfs -R 'bmap vmlinuz 1000' $boot 2>/dev/null) conv=fsync,notrunc`)
	c.Off(vm)
	c.On(lab.SameAddress, vm)
	c.WaitConsole(vm, "slot a cannot be loaded")
	labtest.Contains(t, "the console", screen.news(t), "bad shim signature")
	expectVersions(t, c, "b", vm)
}
