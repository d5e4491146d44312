//go:build upgrade && linux

package upgrade

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAnEdgeNodeUpgradesThroughItsUplink(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	edge := c.AddBehindNAT()
	c.Timeout = 10 * time.Minute
	c.Serve("till", edge)
	uid := c.Kubectl("get", "pod", "till", "-o", "jsonpath={.metadata.uid}")

	c.Nodeinit("upgrade", "--yes", bundleOf(t, "b"))
	expectVersions(t, c, "b", "n1", edge)
	c.WaitKubectl("ok", "exec", "till", "--", "echo", "ok")
	labtest.Equal(t, "the pod", c.Kubectl("get", "pod", "till", "-o", "jsonpath={.metadata.uid}"), uid)
}
