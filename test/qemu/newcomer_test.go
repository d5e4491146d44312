//go:build qemu && linux

package qemu

import (
	"path/filepath"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// This is the README's path for real machines. The lab gives only hardware and a LAN: no seed, and no disk.
// The first batch is one machine, since an emulated control plane needs the host to itself.
func TestNewcomerGoesFromImageToKubectl(t *testing.T) {
	c := labtest.Up(t, "qemu,qemu:amd64:uefi", labtest.NoSeed(), labtest.LeaveOff())
	home := t.TempDir()
	inHome := "cd " + home + " && export HOME=$PWD && unset KUBECONFIG && "
	laptop := func(script string) string { return c.Exec(lab.Client, "sh", "-c", inHome+script+" 2>&1") }
	flashAndStart := func(vm, want string) {
		labtest.Contains(t, "what flash says", laptop("nodeinit flash image.raw.zst "+vm+".raw --seed home --hostname pc-"+vm), want)
		host(t, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(home, vm+".raw"), c.Machine(vm).Disk)
		c.On(lab.SameAddress, vm)
	}
	laptop("zstd -q -1 -o image.raw.zst " + labtest.Need(t, "NODEINIT_IMAGE"))
	laptop("nodeinit init --cluster home --nodes 1 --vip " + lab.VIP + " -o home")
	watched := c.Background("nodeinit", "status", "--seed", filepath.Join(home, "home"), "--watch")
	waitShown := func(pattern string) { c.WaitExec(lab.Client, "until grep '"+pattern+"' "+watched+"; do sleep 1; done") }
	waitShown("answers yet")

	flashAndStart("n1", "a founding seed")
	waitShown("^pc-n1 *control-plane *yes")
	laptop("nodeinit kubeconfig --seed home --merge")
	t.Log(c.WaitExec(lab.Client, inHome+"kubectl --context home get nodes | grep '^pc-n1 *Ready'"))
	_, err := c.TryExec(lab.Client, "sh", "-c", inHome+"nodeinit flash image.raw.zst n1.raw --seed home --yes")
	labtest.Fails(t, "flashing the disk of a running VM", err, "shut its VM down")

	flashAndStart("n2", "a join-only seed")
	waitShown("^pc-n2 *worker")
}

func host(t *testing.T, args ...string) {
	t.Helper()
	output(t, args...)
}

func output(t *testing.T, args ...string) string {
	t.Helper()
	return card{t: t}.run(args...)
}
