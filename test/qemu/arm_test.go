//go:build qemu && linux

package qemu

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

func TestThreeArchitecturesRunOneTag(t *testing.T) {
	var c *labtest.Cluster
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.Lab.DialContext(ctx, network, address)
	}
	server := registrytest.Prepare(t, lab.ClientAddress+":5000", dial)
	c = labtest.Up(t, "3,qemu:arm64,qemu:arm", labtest.Set(fmt.Sprintf("registries={%q: {username: %q, password: %q, ca: %q}}",
		server.Host, server.Username, server.Password, server.CA)))
	c.Background(server.Command...)
	arm64 := registrytest.Image(t, "linux/arm64", c.Busybox("n4"))
	c.Push(server, "app:1", registrytest.Index(t,
		registrytest.Image(t, "linux/amd64", c.Busybox("n1")), arm64, registrytest.Image(t, "linux/arm/v7", c.Busybox("n5"))))
	c.Push(server, "wide:1", registrytest.Index(t, arm64, registrytest.Image(t, "linux/arm/v6")))
	c.Serve("native", "n1")

	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: app, namespace: default}, spec: {selector: {matchLabels: {app: app}},
		template: {metadata: {labels: {app: app}}, spec: {containers: [{name: main, image: %q, resources: {limits: {memory: 32Mi}}}]}}}}`, server.Host+"/app:1"))
	for _, each := range [][2]string{{"n2", "x86_64"}, {"n4", "aarch64"}, {"n5", "armv7l"}} {
		node, machine := each[0], each[1]
		if node == "n5" {
			c.Off("n4") // The slower of the two needs the host's time.
		}
		c.WaitKubectl("Running", "get", "pods", "-l", "app=app", "--field-selector", "spec.nodeName="+node, "-o", "jsonpath={.items[*].status.phase}")
		pod := c.Kubectl("get", "pods", "-l", "app=app", "--field-selector", "spec.nodeName="+node, "-o", "jsonpath={.items[0].metadata.name}")
		labtest.Equal(t, node+"'s pod", c.Kubectl("exec", pod, "--", "uname", "-m"), machine)
		c.ExpectReach(pod, "native")
		if node != "n2" {
			labtest.Equal(t, node+"'s memory limit", c.Kubectl("exec", pod, "--", "cat", "/sys/fs/cgroup/memory.max"), fmt.Sprint(32<<20))
			expect(t, c, node, "", "systemctl --failed --plain --no-legend")
			// A Pi boots only for as long as growing the data partition leaves the hybrid MBR alone.
			expect(t, c, node, "0c ee", "disk=/dev/$(lsblk -no PKNAME /dev/disk/by-partlabel/data); echo $(od -An -tx1 -j450 -N1 $disk) $(od -An -tx1 -j466 -N1 $disk)")
			c.Exec(node, "test", "-s", "/usr/lib/firmware/brcm/brcmfmac43455-sdio.bin")
		}
	}
	expect(t, c, "n5", "1", "awk '/^MemTotal/ {print $2 <= 1024 * 1024}' /proc/meminfo")

	pulled, err := c.TryNodeinit("image", "pull", server.Host+"/wide:1")
	labtest.Fails(t, "a pull with a node off", err, "that failed on n4;")
	for _, want := range []string{"n1: skipped: ", "n5: " + server.Host + "/wide:1 for linux/arm/v6"} {
		labtest.Contains(t, "the result of a pull", pulled, want)
	}
}

func TestAnARMMachineFoundsAndAPCJoins(t *testing.T) {
	for _, arch := range []string{"arm64", "arm"} {
		t.Run(arch, func(t *testing.T) {
			c := labtest.Up(t, "qemu:"+arch)
			c.Add("1", labtest.Set("role=worker"))
			c.WaitVoters("n1")
			labtest.Equal(t, "the architectures", c.Kubectl("get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.architecture}"), arch+" amd64")
			c.Serve("probe", "n2")
			c.ExpectReach("probe", "probe")
		})
	}
}
