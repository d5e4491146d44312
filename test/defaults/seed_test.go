//go:build e2e && linux

package defaults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAnEditToASeedTakesEffectOrSaysWhyNot(t *testing.T) {
	const newVIP, password = "10.77.0.201", "hunter2-of-a-flag"
	c := labtest.Up(t, "1")
	c.Nodeinit("seed", "build", "--worker", "-o", "worker")
	worker := c.Exec(lab.Client, "cat", "worker/user-data") + "\n"
	workerSeed := func(hostname, keys string) labtest.Option {
		return labtest.Files(seed.Files{"user-data": []byte(worker + keys), "meta-data": []byte("local-hostname: " + hostname)})
	}
	reboot := func(c *labtest.Cluster, node string, with labtest.Option) {
		c.Off(node)
		c.SetSeed(node, with)
		c.On(lab.SameAddress, node)
	}
	c.Add("1", workerSeed("n2", ""))
	c.Timeout = 75 * time.Second
	c.WaitCurrent()
	labtest.Equal(t, "the conditions before any edit", fmt.Sprint(c.Node("n1").Conditions, c.Node("n2").Conditions), "[] []")

	t.Run("on a worker", func(t *testing.T) {
		c := c.With(t)
		reboot(c, "n2", workerSeed("cellar", "  taints: [gpu:NoSchedule]\n  controlPlanes: 5\n  manifests: [a]\n"+
			"  extraArgs: {kube-proxy: {v: "+password+"}}\npackages: [vim]\n"))
		for _, text := range []string{"keeps the name n2", "another controlPlanes and another manifests and another taints", "packages is ignored"} {
			c.WaitCondition("n2", "SettingRefused", text)
		}
		labtest.Equal(t, "the taint", strings.Contains(c.Kubectl("get", "node", "n2", "-o", "jsonpath={.spec.taints}"), "gpu"), false)
	})

	t.Run("a flag's value stays secret", func(t *testing.T) {
		c := c.With(t)
		c.WaitCondition("n2", "UnitFailing", "[redacted]")
		labtest.Contains(t, "what the unit itself logs", c.Exec("n2", "journalctl", "-u", "kube-proxy"), password)
		for what, text := range map[string]string{
			"status": c.Nodeinit("status", "--json"), "logs": c.Nodeinit("logs", "n2"), "the daemon's journal": c.Exec("n2", "journalctl", "-u", "nodeinit"),
		} {
			if strings.Contains(text, password) {
				t.Errorf("%s has the password", what)
			}
		}
	})

	t.Run("the VIP is guarded where it is now", func(t *testing.T) {
		c := c.With(t)
		reboot(c, "n1", labtest.Set("vip="+newVIP))
		c.WaitExec("n2", "grep -q "+newVIP+" /var/lib/nodeinit/node/membership.json")
		// The machine is left with the VIP as its only address, as if by a lease.
		c.Exec("n2", "sh", "-ec", "systemctl stop systemd-networkd.socket systemd-networkd; ip -4 address flush dev eth0; ip address add "+newVIP+"/24 dev eth0")
		c.WaitExec("n2", "systemctl show nodeinit -P StatusText | grep \"which is the cluster's VIP\"")
	})
}
