//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestClusterOutlivesItsHolderAndAPowerCut(t *testing.T) {
	c := labtest.Up(t, "4")
	clusterID, holder := c.Status().ClusterID, c.Holder()
	others := c.Nodes(holder)
	c.Put("greeting", "hello")
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=key=value")
	c.Serve("one", others[0])
	c.Serve("two", others[2])
	readySince := func() string {
		return c.Kubectl(append([]string{"get", "nodes", "-o", `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].lastTransitionTime}`}, others...)...)
	}
	before := readySince()

	c.Off(holder)
	off := time.Now()
	c.Expect("greeting", "hello")
	t.Logf("kubectl worked through the VIP %.1f s after its holder lost power", time.Since(off).Seconds())
	c.Put("farewell", "goodbye")
	if c.Holder() == holder {
		t.Fatalf("%s is off and still named as the holder", holder)
	}
	// By the time that Kubernetes gives up on the holder, it would have on the others.
	c.WaitKubectl("Unknown", "get", "node", holder, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	labtest.Equal(t, "when the other nodes last changed readiness", readySince(), before)

	c.Off(others...)
	c.On(lab.SameAddress, c.Nodes()...)
	c.WaitReady()
	labtest.Equal(t, "the cluster's ID", c.Status().ClusterID, clusterID)
	c.ExpectNodes("n1", "n2", "n3", "n4")
	c.Expect("greeting", "hello")
	c.Expect("farewell", "goodbye")
	labtest.Equal(t, "the Secret", c.Kubectl("get", "secret", "kept", "-o", "go-template={{.data.key | base64decode}}"), "value")
	c.ExpectReach("one", "two")

	t.Log("and once more, with every address changed while the power is off")
	c.Off(c.Nodes()...)
	c.On(lab.NewAddress, c.Nodes()...)
	c.WaitReady()
	var addresses []string
	for _, name := range c.Nodes() {
		addresses = append(addresses, fmt.Sprint(c.Machine(name).Address))
	}
	c.WaitKubectl(strings.Join(addresses, " "), "get", "nodes", "-o", `jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}`)
	c.Expect("farewell", "goodbye")
	c.ExpectReach("one", "two")
}
