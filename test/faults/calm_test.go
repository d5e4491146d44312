//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// hardship outlasts a controller's lease, and a Node's.
const hardship = time.Minute

func TestNothingFailsOverOnMachinesThatAreOnlySlow(t *testing.T) {
	cluster := labtest.Up(t, "3", labtest.Memory(2<<30))
	cluster.WaitControlPlane(cluster.Nodes()...)
	cluster.WaitKubectl("3", "get", "daemonset", "coredns", "-n", "kube-system", "-o", "jsonpath={.status.numberReady}")
	for _, node := range cluster.Nodes() {
		sh(cluster, node, "systemd-run --quiet --property StandardOutput=file:/run/addresses ip -oneline monitor address")
	}
	step := func(name string, burden func(*testing.T, *labtest.Cluster)) {
		t.Run(name, func(t *testing.T) {
			c := cluster.With(t)
			before := whoDoesWhat(c)
			burden(t, c)
			// Writes keep the disks syncing.
			writes := 0
			for began := time.Now(); time.Since(began) < hardship; writes++ {
				c.Kubectl("create", "configmap", fmt.Sprintf("written-%d", time.Now().UnixNano()))
			}
			t.Logf("%d writes in %s", writes, hardship)
			labtest.Equal(t, "who does what", whoDoesWhat(c), before)
			labtest.Contains(t, "the holder's renewals", sh(c, c.Holder(), "cat /run/addresses"), lab.VIP)
		})
	}

	step("each sync takes 200 ms", func(t *testing.T, c *labtest.Cluster) {
		for _, node := range c.Nodes() {
			delaySyncs(t, hostPID(t, c, node, "nodeinit-etcd"), 200*time.Millisecond)
		}
	})
	step("pods take all the CPU", func(_ *testing.T, c *labtest.Cluster) {
		c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: hog, namespace: default}, spec: {selector: {matchLabels: {app: hog}},
			template: {metadata: {labels: {app: hog}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: %s, resources: {requests: {cpu: 500m}},
			command: [sh, -c, "for i in $(seq 20); do while true; do true; done & done; wait"]}]}}}}`, labtest.Toolbox))
		c.WaitKubectl("3", "get", "daemonset", "hog", "-o", "jsonpath={.status.numberReady}")
	})
}

// whoDoesWhat changes with any failover, also one that is undone at once.
func whoDoesWhat(c *labtest.Cluster) string {
	var text strings.Builder
	for _, node := range c.Nodes() {
		fmt.Fprintf(&text, "\n%s: term %d, lapses of the VIP %s", node, c.EtcdStatus(node, labtest.NodeEtcd).RaftTerm,
			sh(c, node, "grep -c 'Deleted.* "+lab.VIP+"/' /run/addresses || true"))
	}
	fmt.Fprintf(&text, "\nthe controllers: %s\nReady since: %s",
		c.Kubectl("get", "lease", "-n", "kube-system", "kube-controller-manager", "kube-scheduler", "-o", "jsonpath={.items[*].spec['holderIdentity','leaseTransitions']}"),
		c.Kubectl("get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}`))
	return text.String()
}

// hostPID returns the id that the main process of a container's unit has on the host.
func hostPID(t *testing.T, c *labtest.Cluster, node, unit string) string {
	namespace, inside := sh(c, node, "readlink /proc/1/ns/pid"), sh(c, node, "systemctl show -P MainPID "+unit)
	dirs, err := filepath.Glob("/proc/[0-9]*")
	labtest.Must(t, err)
	for _, dir := range dirs {
		own, _ := os.Readlink(dir + "/ns/pid")
		status, _ := os.ReadFile(dir + "/status")
		if pid := filepath.Base(dir); own == namespace && strings.Contains(string(status), "NSpid:\t"+pid+"\t"+inside+"\n") {
			return pid
		}
	}
	t.Fatalf("the host has no process that is %s of %s", unit, node)
	return ""
}

// delaySyncs lasts until the test ends. Many hosts' kernels cannot slow a disk down.
func delaySyncs(t *testing.T, pid string, delay time.Duration) {
	log := filepath.Join(t.TempDir(), "syncs")
	tracer := exec.Command("strace", "--attach", pid, "--follow-forks", "--output", log, "--trace", "fsync,fdatasync",
		"--inject", fmt.Sprintf("fsync,fdatasync:delay_enter=%d", delay.Microseconds()))
	var complaints strings.Builder
	tracer.Stderr = &complaints
	labtest.Must(t, tracer.Start())
	t.Cleanup(func() {
		_ = tracer.Process.Signal(syscall.SIGTERM)
		_ = tracer.Wait()
		syncs, _ := os.ReadFile(log)
		if count := strings.Count(string(syncs), "(DELAYED)"); count < 20 {
			t.Errorf("only %d syncs of the process %s were delayed: %s", count, pid, complaints.String())
		}
	})
}
