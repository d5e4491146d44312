//go:build faults && linux

package faults

import (
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// replaceAfter is an hour here, so the test would time out if anything waited for it.
func TestReflashedFounderRejoinsUnderItsName(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("replaceAfter=1h"))
	founder := ""
	for _, node := range c.Nodes() {
		if _, err := c.TryExec(node, "grep", `"founded":true`, nodeDir+"/founding.json"); err == nil {
			founder = node
		}
	}
	clusterID, before, seat := c.Status().ClusterID, c.Node(founder), seatOf(t, c, founder)
	c.Put("greeting", "hello")

	c.Reflash(founder)
	waitNewSeat(t, c, founder, seat)
	c.WaitReady()

	status := c.Status()
	labtest.Equal(t, "the cluster", status.ClusterID, clusterID)
	labtest.Equal(t, "the number of nodes", len(status.Nodes), 3)
	if after := c.Node(founder); after.ID == before.ID || !after.Voter {
		t.Errorf("it was %+v and is %+v", before, after)
	}
	c.ExpectNodes("n1", "n2", "n3")
	c.Expect("greeting", "hello")
	c.Serve("new", founder)
	c.Serve("old", c.Nodes(founder)[0])
	c.ExpectReach("new", "old")
}
