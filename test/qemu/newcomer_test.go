//go:build qemu && linux

package qemu

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// This is the README's path for real machines, with two, since each is emulated. The lab gives only hardware and a LAN: no seed, and no disk.
func TestNewcomerGoesFromImageToKubectl(t *testing.T) {
	c := labtest.Up(t, "qemu,qemu:amd64:uefi", labtest.NoSeed(), labtest.LeaveOff())
	home := t.TempDir()
	inHome := "cd " + home + " && export HOME=$PWD && unset KUBECONFIG && "
	laptop := func(script string) string { return c.Exec(lab.Client, "sh", "-c", inHome+script+" 2>&1") }
	laptop("zstd -q -1 -o image.raw.zst " + labtest.Need(t, "NODEINIT_IMAGE"))
	laptop("nodeinit init --cluster home --nodes 2 --vip " + lab.VIP + " -o home")
	for _, vm := range c.Nodes() {
		labtest.Contains(t, "what flash says", laptop("nodeinit flash image.raw.zst "+vm+".raw --seed home --hostname pc-"+vm), "a founding seed")
		host(t, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(home, vm+".raw"), c.Machine(vm).Disk)
	}
	watched := c.Background("nodeinit", "status", "--seed", filepath.Join(home, "home"), "--watch")
	c.On(lab.SameAddress, c.Nodes()...)
	c.WaitExec(lab.Client, inHome+"nodeinit status --seed home | grep -c '^pc-n.* yes ' | grep -x 2")

	_, err := c.TryExec(lab.Client, "sh", "-c", inHome+"nodeinit flash image.raw.zst n1.raw --seed home --yes")
	labtest.Fails(t, "flashing the disk of a running VM", err, "shut its VM down")

	laptop("nodeinit kubeconfig --seed home --merge")
	c.WaitExec(lab.Client, inHome+"kubectl get nodes | grep -c '^pc-n. *Ready' | grep -x 2")
	t.Log(laptop("kubectl get nodes"))
	history, err := os.ReadFile(watched)
	labtest.Must(t, err)
	for _, step := range []string{"answers yet", "pending", "control-plane"} {
		labtest.Contains(t, "what --watch showed", string(history), step)
	}
	labtest.Contains(t, "what flash says now", laptop("nodeinit flash image.raw.zst more.raw --seed home"), "join-only")
	labtest.Contains(t, "that disk's seed", laptop("nodeinit seed check more.raw"), "this seed only joins")
}

func host(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Stderr = t.Output()
	output, err := cmd.Output()
	labtest.Must(t, err)
	return strings.TrimSpace(string(output))
}
