//go:build e2e && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// noCluster keeps the nodes waiting, so that these tests show the lab alone.
const noCluster = "--set=initialNodes=9"

func TestLabCommands(t *testing.T) {
	dir, overlay := t.TempDir(), t.TempDir()
	before := describeHost(t)
	l := newLabCLI(t, dir, "one")
	l.ok("up", "--nodes", "2", "--no-wait", noCluster, "--overlay", overlay)
	l.until("n1", hasAddressScript("10.77.0.11"))
	l.until("n2", hasAddressScript("10.77.0.12"))

	t.Run("exec passes streams and status", func(t *testing.T) {
		l := l.with(t)
		for _, node := range []string{"n1", "client"} {
			cmd := l.command("exec", node, "--", "sh", "-c", "tr a-z A-Z; echo aside >&2; exit 7")
			cmd.Stdin = strings.NewReader("hello")
			output, err := cmd.Output()
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 7 || string(output) != "HELLO" || string(exit.Stderr) != "aside\n" {
				t.Errorf("%s printed %q and ended with %v", node, output, err)
			}
			l.fails(127, "no-such-program", "exec", node, "--", "no-such-program")
		}
	})

	t.Run("a machine is kept from the host", func(t *testing.T) {
		l := l.with(t)
		l.sh("n1", `test "$(cat /proc/1/comm)" = systemd
			for path in /usr /sys/kernel /proc/sys/vm/swappiness /var/lib/cloud/seed/nocloud; do test ! -w $path; done
			test -w /proc/sys/net/ipv4/ip_forward
			writable='for path in $(find /proc/sys/kernel -type f); do test ! -w $path -o $(stat -fc %T $path) = tmpfs || basename $path; done | sort | xargs'
			test "$(sh -c "$writable")" = "msgmax msgmnb msgmni sem shm_rmid_forced shmall shmmax shmmni"
			# New namespaces have files of their own, which no mount covers.
			unshare --ipc --pid --uts --fork sh -c "$writable" | grep -Ex '((auto_msgmni|msg\w*|sem\w*|shm\w*|pid_max) ?)+'
			unshare --ipc sh -c 'echo 1 >/proc/sys/kernel/shm_rmid_forced'
			# Beside its slots it has one loop device, for its volumes, which is empty.
			lent=$(find /dev -type b | grep -vxF "$(find /run/nodeinit-disk -type l -exec readlink {} +)")
			test "${lent#/dev/loop}" -ge 2000 -a "$(cat /sys/block/${lent#/dev/}/size)" = 0
			test "$(cat /sys/block/$(basename $(readlink /run/nodeinit-disk/root-a))/ro)" = 1
			test $(stat -fc %T /proc/sys/kernel/panic) = tmpfs -a -w /proc/sys/kernel/panic
			sys_time=25 sys_module=16
			for pid in 1 self; do
				bounds=0x$(sed -n 's/^CapBnd:\s*//p' /proc/$pid/status)
				test $((bounds & (1 << sys_time | 1 << sys_module))) = 0
			done`)
	})

	t.Run("the client has the seed, the programs and the lab's DNS", func(t *testing.T) {
		l := l.with(t)
		if client, node := l.sh("client", "cat user-data"), l.sh("n2", "cat /var/lib/cloud/seed/nocloud/user-data"); client != node {
			t.Errorf("the client has\n%s\nand n2 has\n%s", client, node)
		}
		l.sh("client", "nodeinit version; kubectl version --client; test -d "+overlay)
		l.ok("dns", "api.example.test")
		for _, node := range []string{"client", "n1"} {
			l.until(node, "getent ahostsv4 api.example.test | grep "+lab.ClientAddress)
		}
	})

	t.Run("cut lasts until heal", func(t *testing.T) {
		l := l.with(t)
		l.until("client", answersScript("10.77.0.12"))
		l.ok("cut", "n2")
		l.fails(1, "", "exec", "client", "--", "bash", "-c", answersScript("10.77.0.12"))
		l.ok("off", "n2")
		l.ok("on", "n2")
		l.until("n2", "ip link show eth0 | grep NO-CARRIER")
		l.ok("heal", "n2")
		l.until("client", answersScript("10.77.0.12"))
	})

	t.Run("power keeps the disk and reflash keeps the hardware", func(t *testing.T) {
		l := l.with(t)
		const identity = "cat /etc/machine-id /sys/class/net/eth0/address"
		first := l.sh("n1", "touch /var/kept /etc/lost; "+identity)
		running := l.command("exec", "n1", "--", "sh", "-c", "touch /run/started; sleep 100")
		if err := running.Start(); err != nil {
			t.Fatal(err)
		}
		l.until("n1", "test -e /run/started")
		l.fails(1, "power it off first", "on", "--new-address", "n1")
		l.ok("off", "n1")
		if _ = running.Wait(); running.ProcessState.ExitCode() != 137 {
			t.Errorf("a command on a machine that lost power ended with %v", running.ProcessState)
		}
		l.fails(1, "n1 is off", "exec", "n1", "--", "true")

		if err := os.WriteFile(filepath.Join(overlay, "laid-over"), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		l.ok("seed", "n1", "--set", "zone=attic")
		l.ok("on", "--new-address", "n1")
		l.until("n1", hasAddressScript("10.77.0.13"))
		if got := l.sh("n1", "test -e /var/kept -a ! -e /etc/lost -a -e /laid-over; grep -q attic /var/lib/cloud/seed/nocloud/user-data; "+identity); got != first {
			t.Errorf("a power cycle changed\n%s\ninto\n%s", first, got)
		}

		l.ok("reflash", "n1")
		was, is := strings.Fields(first), strings.Fields(l.sh("n1", "test ! -e /var/kept; "+identity))
		if is[0] == was[0] || is[1] != was[1] {
			t.Errorf("a reflash changed machine ID and MAC from %v to %v; want only a new ID", was, is)
		}
	})

	t.Run("a reboot comes back and a halt does not", func(t *testing.T) {
		l := l.with(t)
		boot := l.sh("n2", "cat /proc/sys/kernel/random/boot_id")
		l.try("exec", "n2", "--", "systemctl", "start", "--no-block", "reboot.target")
		l.until("n2", "test $(cat /proc/sys/kernel/random/boot_id) != "+boot+"; "+hasAddressScript("10.77.0.12"))
		l.try("exec", "n2", "--", "systemctl", "start", "--no-block", "poweroff.target")
		for deadline := time.Now().Add(20 * time.Second); l.machine(2).On; {
			if time.Now().After(deadline) {
				t.Fatal("n2 is still on")
			}
		}
		if console := l.ok("console", "n2"); !strings.Contains(console, "Rebooting") || !strings.Contains(console, "Powering off") {
			t.Errorf("the console lacks the reboot or the halt:\n%s", console)
		}
	})

	t.Run("added machines can differ", func(t *testing.T) {
		l := l.with(t)
		l.ok("add", "1", "--site", "routed", "--set", "cluster=other", "--disk", "100")
		l.ok("add", "1", "--no-seed", "--off")
		l.until("n1", answersScript("10.77.1.11"))
		l.sh("n3", "test $(df --output=size -m /var | tail -1) -le 100")
		if stranger, blank := l.machine(3), l.machine(4); stranger.Member || blank.Member || blank.On || !l.machine(1).Member {
			t.Errorf("n3 is %+v and n4 is %+v; want both outside the cluster that n1 is in, and n4 off", stranger, blank)
		}
		l.ok("on", "n4")
		l.sh("n4", `test -z "$(ls /var/lib/cloud/seed/nocloud)"`)
		l.fails(1, "n1: ", "add", "1", "--timeout", "1s")
	})

	t.Run("wrong requests change nothing", func(t *testing.T) {
		l := l.with(t)
		l.fails(2, `no machine "n9"`, "off", "n1", "n9")
		l.fails(2, "not a site", "add", "1", "--site", "moon")
		l.fails(2, "controlPlanes", "add", "1", "--set", "controlPlanes=2")
		l.fails(1, "exists", "up", "--no-wait")
		l.sh("n1", "true")
	})

	t.Run("another lab is apart", func(t *testing.T) {
		other := newLabCLI(t, dir, "two")
		other.ok("up", "--nodes", "1", "--no-wait", "--no-dns", noCluster)
		other.until("n1", hasAddressScript("10.77.0.11"))
		other.sh("n1", "! grep -r ^DNS=. /run/systemd/netif/leases")
		other.fails(1, "", "exec", "client", "--", "bash", "-c", answersScript("10.77.0.13"))
	})

	l.sh("n1", "grep -r ^DNS=10.77.0.1 /run/systemd/netif/leases")
	l.ok("exec", "--background", "client", "--", "sleep", "1000")
	if diff := cmp.Diff(before, describeHost(t)); diff != "" {
		t.Errorf("a running lab changed the host:\n%s", diff)
	}
	var namespaces []string
	for _, node := range []string{"client", "n1", "n3"} {
		// A namespace's number is used again once it is free, so this holds only until the next is made.
		namespaces = append(namespaces, strings.Fields(l.sh(node, "readlink /proc/self/ns/{net,pid,mnt}"))...)
	}
	if found := findTraces(t, dir, namespaces); len(found) < 5 {
		t.Fatalf("the search for traces finds too little of a running lab: %v", found)
	}
	l.ok("down")
	expectNoTraces(t, dir, namespaces)
	if diff := cmp.Diff(before, describeHost(t)); diff != "" {
		t.Errorf("the lab changed the host:\n%s", diff)
	}
}

func TestLabUpThatFailsLeavesNothing(t *testing.T) {
	dir, overlay := t.TempDir(), t.TempDir()
	l := newLabCLI(t, dir, "broken")
	l.fails(2, "KEY=VALUE", "up", "--set", "vip")
	l.fails(2, "initialNodes", "up", "--set", "initialNodes=many")
	l.fails(2, "not a machine", "up", "--nodes", "3,xen")
	l.fails(1, "make image", "up", "--image", "/no/such/image.raw")
	l.fails(1, "no GPT", "up", "--image", labtest.Need(t, "NODEINIT_BIN"))
	l.fails(1, "lab up", "status")
	// This fails last of all: the network, the disks and the cgroups are there by then.
	if err := os.Mkdir(filepath.Join(overlay, "bin"), 0o755); err != nil {
		t.Fatal(err)
	}
	l.fails(1, "would hide", "up", "--overlay", overlay)
	expectNoTraces(t, dir, nil)
}

func TestLabLeadsTheHostToAnAPIServer(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("NODEINIT_LAB_DIR", dir)
	c := labtest.Up(t, "2", labtest.NoWait(), labtest.Set("initialNodes=9"))
	// A stand-in on n2 only: neither the VIP nor n1 answers.
	c.Exec("n2", "systemd-run", "systemd-socket-activate", "--listen=6443", "--accept", "--inetd", "echo", "hello")
	var stored struct{ Data struct{ API string } }
	record, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "..", "lab.json"))
	if err := errors.Join(err, json.Unmarshal(record, &stored)); err != nil {
		t.Fatal(err)
	}
	for address, dial := range map[string]func(context.Context, string, string) (net.Conn, error){
		"10.77.0.12:6443": c.Lab.DialContext,
		stored.Data.API:   new(net.Dialer).DialContext,
	} {
		c.Eventually(address+" leads to the stand-in", func() error {
			conn, err := dial(t.Context(), "tcp", address)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			if got, err := io.ReadAll(conn); string(got) != "hello\n" {
				return errors.Join(fmt.Errorf("read %q", got), err)
			}
			return nil
		})
	}
}

// The uplink changes the host's network, so new namespaces stand in for the host and the internet.
func TestLabUplink(t *testing.T) {
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-x", "testdata/lab-uplink.sh")
	cmd.Env = append(os.Environ(), "NODEINIT_LAB_DIR="+dir, "NODEINIT_BIN="+labtest.Need(t, "NODEINIT_BIN"))
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	expectNoTraces(t, dir, nil)
}
