//go:build faults && linux

package faults

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// steadyHolder waits out what the last fault set in motion.
func steadyHolder(c *labtest.Cluster, watcher arpWatcher) (holder string) {
	c.Eventually("the status and ARP agree on the holder", func() error {
		mac, _ := watcher.settle(c, time.Now(), 0)
		holder = c.Holder()
		return labtest.Same(mac, c.Machine(holder).MAC)
	})
	return holder
}

func TestVIPHasOneHolderSoonAfterAnyFault(t *testing.T) {
	cluster := labtest.Up(t, "3")
	watcher := startARPWatcher(t, cluster)
	freeze := func(units ...string) func(*labtest.Cluster, string) func() {
		return func(c *labtest.Cluster, holder string) func() {
			c.Exec(holder, append([]string{"systemctl", "kill", "--signal=STOP"}, units...)...)
			return func() { c.Exec(holder, append([]string{"systemctl", "kill", "--signal=CONT"}, units...)...) }
		}
	}
	dropAll := func(hook string) func(*labtest.Cluster, string) func() {
		return func(c *labtest.Cluster, holder string) func() {
			return filter(c, holder, "inet", hook, `meta iifname "eth0" drop`, `meta oifname "eth0" drop`)
		}
	}
	run := func(script string) func(*labtest.Cluster, string) func() {
		return func(c *labtest.Cluster, holder string) func() {
			sh(c, holder, script)
			return func() {}
		}
	}

	for _, fault := range []struct {
		name   string
		within time.Duration
		moves  bool
		do     func(c *labtest.Cluster, holder string) (undo func())
	}{
		{"unplugged", 3 * time.Second, true, func(c *labtest.Cluster, holder string) func() {
			c.Cut(holder)
			return func() { c.Heal(holder) }
		}},
		{"powered off", 3 * time.Second, true, func(c *labtest.Cluster, holder string) func() {
			c.Off(holder)
			return func() { c.On(lab.SameAddress, holder) }
		}},
		{"daemon killed", 3 * time.Second, false, run("systemctl kill --signal=KILL nodeinit")},
		{"etcd killed", 3 * time.Second, false, run("systemctl kill --signal=KILL nodeinit-etcd")},
		{"daemon frozen", 3 * time.Second, true, freeze("nodeinit")},
		{"etcd frozen", 3 * time.Second, true, freeze("nodeinit-etcd")},
		{"all frozen", 3 * time.Second, true, freeze("nodeinit", "nodeinit-etcd", "kube-apiserver")},
		{"deaf", 3 * time.Second, true, dropAll("input")},
		{"mute", 3 * time.Second, true, dropAll("output")},
		{"API server hung", 10 * time.Second, true, freeze("kube-apiserver")},
		{"VIP deleted", 3 * time.Second, false, run("ip address del " + lab.VIP + "/32 dev eth0")},
		{"networkd restarted", 3 * time.Second, false, run("systemctl restart systemd-networkd")},
	} {
		t.Run(fault.name, func(t *testing.T) {
			c := cluster.With(t)
			holder := steadyHolder(c, watcher)
			began := time.Now()
			defer c.WaitReady()
			defer fault.do(c, holder)()
			mac, after := watcher.settle(c, began, fault.within)
			t.Logf("one holder after %.2f s", after.Seconds())
			if after > fault.within || fault.moves && mac == c.Machine(holder).MAC {
				t.Errorf("%s answers since %s after the fault of %s; want another machine within %s", mac, after, c.Machine(holder).MAC, fault.within)
			}
			c.Put("after", fault.name)
		})
	}

	t.Run("a planned reboot hands over first", func(t *testing.T) {
		c := cluster.With(t)
		holder := steadyHolder(c, watcher)
		began := time.Now()
		c.Nodeinit("node", "reboot", holder)
		gap := watcher.longestGap(began)
		t.Logf("the longest gap was %.2f s", gap.Seconds())
		if gap > time.Second || c.Holder() == holder {
			t.Errorf("the gap is too long for a hand-over, or %s still holds the VIP", holder)
		}
	})
}
