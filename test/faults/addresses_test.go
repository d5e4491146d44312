//go:build faults && linux

package faults

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The end-to-end suite changes all addresses at once.
func TestClusterFollowsChangedAndSwappedAddresses(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Put("greeting", "hello")
	c.Serve("one", "n1")
	c.Serve("two", "n2")
	seat := seatOf(t, c, "n1")
	expectFollowed := func() {
		t.Helper()
		c.WaitReady()
		for _, node := range c.Nodes() {
			server := "https://" + c.Machine(node).Address.String() + ":6443"
			c.WaitKubectl(c.Machine(node).Address.String(), "--server", server, "get", "node", node, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
		}
		c.Expect("greeting", "hello")
		c.ExpectReach("one", "two")
		c.ExpectReach("two", "one")
		labtest.Equal(t, "n1's seat", seatOf(t, c, "n1"), seat)
	}

	t.Log("one address changes")
	powerCycle(c, lab.NewAddress, "n1")
	expectFollowed()

	t.Log("two are swapped, which takes the quorum away meanwhile")
	c.Off("n1", "n2")
	c.SwapAddresses("n1", "n2")
	c.On(lab.SameAddress, "n1", "n2")
	expectFollowed()

	t.Log("one changes under a running node")
	const moved = "10.77.0.180"
	before := containersOf(c, "two")
	c.ExecInput("n2", "[Match]\nName=eth0\n[Network]\nAddress="+moved+"/24\n", "sh", "-ec",
		"cat > /run/systemd/network/01-moved.network; networkctl reload; ip address del "+c.Machine("n2").Address.String()+"/24 dev eth0 || true")
	c.WaitKubectl(moved, "--server", "https://"+moved+":6443", "get", "node", "n2", "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
	c.ExpectReach("one", "two")
	c.ExpectReach("two", "one")
	labtest.Equal(t, "the pod on it", containersOf(c, "two"), before)
	// Only if n2 votes at its new address is there a quorum without n3.
	c.Off("n3")
	c.Put("farewell", "goodbye")
}
