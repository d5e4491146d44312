//go:build faults && linux

// Package faults does to real clusters what years in a cupboard do, one kind of story a file.
package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const nodeDir = "/var/lib/nodeinit/node"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == arpWatcherArgument {
		watchARP()
	}
	os.Exit(m.Run())
}

func sh(c *labtest.Cluster, node, script string) string { return c.Exec(node, "sh", "-ec", script) }

// seatOf returns the peer name of a node's seat in etcd, which is new for each membership.
func seatOf(t *testing.T, c *labtest.Cluster, node string) string {
	t.Helper()
	var stored struct{ Data struct{ PeerName string } }
	labtest.Must(t, json.Unmarshal([]byte(sh(c, node, "cat "+nodeDir+"/seat.json 2>/dev/null || echo {}")), &stored))
	return stored.Data.PeerName
}

// waitNewSeat waits until a node votes, with another seat than it had.
func waitNewSeat(t *testing.T, c *labtest.Cluster, node, old string) {
	t.Helper()
	c.Eventually(node+" has a new seat", func() error {
		if seat := seatOf(t, c, node); seat == "" || seat == old {
			return fmt.Errorf("it has %q", seat)
		}
		return nil
	})
	c.WaitExec(node, "grep holdsData "+nodeDir+"/seat.json && systemctl show nodeinit -P StatusText | grep 'is Ready' && systemctl is-active nodeinit-addons")
}

// filter drops packets on a machine or the router, by rules for one hook of an nftables family.
func filter(c *labtest.Cluster, where, family, hook string, rules ...string) (undo func()) {
	c.ExecInput(where, fmt.Sprintf("table %s fault {\n chain %s {\n type filter hook %[2]s priority -300\n %s\n }\n}\n",
		family, hook, strings.Join(rules, "\n")), "nft", "-f", "-")
	return func() { c.Exec(where, "nft", "delete", "table", family, "fault") }
}

// copyDisk copies the disk of a machine that is off.
func copyDisk(t *testing.T, from, to string) {
	t.Helper()
	if output, err := exec.Command("cp", "--sparse=always", from, to).CombinedOutput(); err != nil {
		t.Fatalf("copying a disk: %v\n%s", err, output)
	}
}

// containersOf names the running containers of a pod, and how often they restarted.
func containersOf(c *labtest.Cluster, pod string) string {
	return c.Kubectl("get", "pod", pod, "-o", "jsonpath={.status.phase} {.status.containerStatuses[*].containerID} {.status.containerStatuses[*].restartCount}")
}

func powerCycle(c *labtest.Cluster, lease lab.Lease, nodes ...string) {
	c.Off(nodes...)
	c.On(lease, nodes...)
}

func putSecret(c *labtest.Cluster) {
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=value")
}

func expectSecret(c *labtest.Cluster) {
	c.WaitKubectl("value", "get", "secret", "kept", "-o", "go-template={{.data.key | base64decode}}")
}
