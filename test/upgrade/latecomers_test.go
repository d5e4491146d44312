//go:build upgrade && linux

package upgrade

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAnOlderMachineIsBroughtUpBeforeItRunsPods(t *testing.T) {
	// No bundle is ever uploaded: the founder's own slot is the source.
	c := labtest.Up(t, "1", labtest.Image(built(t, "b", ".raw")))
	c.Add("1", labtest.NoWait())
	c.WaitCondition("n2", "VersionTooOld", "must first be brought to the cluster's b")
	c.WaitReady()
	expectVersions(t, c, "b", "n2")
	labtest.Equal(t, "the kubelet's log before the upgrade", sh(c, "n2", "journalctl -q -b -1 -u kubelet"), "")
	c.Serve("probe", "n2")
}

func TestAVoterThatIsFlashedWithItsFirstImageReturns(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Timeout = 10 * time.Minute
	serveWeb(c)
	// An etcd that fails on trial must cost the slot, and not the seat.
	seats := func() (all string) {
		for _, node := range c.Nodes() {
			all += sh(c, node, "cat /var/lib/nodeinit/node/seat.json")
		}
		return all
	}
	before := seats()
	for _, node := range c.Nodes() {
		sh(c, node, "echo etcd >/var/lib/fault")
	}
	_, err := c.TryNodeinit("upgrade", "--yes", "--trial-timeout=1m", bundleOf(t, "broken"))
	labtest.Fails(t, "the upgrade", err, "it was not healthy after 60 s (EtcdFailing")
	labtest.Equal(t, "the seats", seats(), before)

	c.Nodeinit("upgrade", "--yes", bundleOf(t, "b"))
	node := c.Kubectl("get", "pods", "-l", "app=web", "-o", "jsonpath={.items[0].spec.nodeName}")
	c.Reflash(node)
	c.WaitCondition(node, "VersionTooOld", "b")
	c.WaitReady()
	c.WaitVoters(c.Nodes()...)
	expectVersions(t, c, "b", c.Nodes()...)
}

func TestANewerMachineJoinsOnlyWithinThePolicy(t *testing.T) {
	c := labtest.Up(t, "1")
	c.Add("1", labtest.Image(built(t, "b", ".raw")))
	c.Serve("probe", "n2")
	c.Add("1", labtest.Image(built(t, "future", ".raw")), labtest.NoWait())
	c.WaitCondition("n3", "VersionTooNew", "Kubernetes v1.99.0 (in future) is newer than the control plane's")
	c.ExpectNodes("n1", "n2")
	c.WaitVoters("n1")
	expectVersions(t, c, "b", "n2")
}
