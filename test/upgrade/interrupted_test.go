//go:build upgrade && linux

package upgrade

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestARolloutOutlivesItsCommandItsLeaderAndThePower(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Timeout = 10 * time.Minute
	serveWeb(c) // Before there are workers, so that the budget holds a voter up.
	c.Add("2", labtest.UserData(sh(c, lab.Client, "d=$(mktemp -d); nodeinit seed build --worker -o $d/seed >&2; cat $d/seed/user-data; rm -r $d")))
	c.Put("greeting", "hello")
	setBudget(c, 2)
	c.Kubectl("cordon", "n4")
	c.Kubectl("taint", "node", "n5", "off:NoSchedule") // A replica that went there would use up the budget for five minutes.
	c.Off("n5")
	c.Nodeinit("upgrade", "--yes", "--no-wait", "--concurrency=2", bundleOf(t, "b"))

	waitUpgrade(c, "the budget holds a drain up", func(u api.Upgrade) bool {
		return strings.Contains(u.Reason, "is not drained yet: the pod default/web-")
	})
	labtest.Contains(t, "the status", c.Nodeinit("status"), "disruption budget")
	leader := c.Holder()
	c.Off(leader)
	setBudget(c, 1)
	waitUpgrade(c, "the next leader waits for the last", func(u api.Upgrade) bool { return strings.Contains(u.Reason, leader) })
	c.On(lab.SameAddress, leader)

	waitStep(c, "", "trial", 0)
	c.Off(c.Nodes()...)
	c.On(lab.NewAddress, c.Nodes("n5")...)
	labtest.Equal(t, "the end", waitEnd(c).State, api.UpgradeDone)
	expectVersions(t, c, "b", c.Nodes("n5")...)
	c.Expect("greeting", "hello")

	c.On(lab.SameAddress, "n5")
	waitUpgrade(c, "the worker that was off is brought along", func(u api.Upgrade) bool {
		for _, node := range u.Nodes {
			if node.Step != "done" {
				return false
			}
		}
		return true
	})
	expectVersions(t, c, "b", "n5")
	// Only the operator's own cordon stays.
	c.WaitKubectl("true", "get", "nodes", "-o", "jsonpath={.items[*].spec.unschedulable}")
}
