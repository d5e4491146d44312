//go:build faults && linux

package faults

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestClusterFormsOnAPoorNetwork(t *testing.T) {
	c := labtest.Up(t, "3", labtest.NoGateway(), labtest.LeaveOff())
	dropMulticast := filter(c, lab.Router, "bridge", "forward", "ip daddr 224.0.0.0/4 drop")

	t.Log("the router is late, gives no gateway, and drops multicast")
	routerBoots := filter(c, lab.Router, "inet", "output", "udp sport 67 drop")
	c.On(lab.SameAddress, c.Nodes()...)
	for _, node := range c.Nodes() {
		c.WaitExec(node, "systemctl show nodeinit -P StatusText | grep ^NoAddress")
	}
	// By now networkd asks only about once a minute.
	c.WaitExec("n1", "[ $(ps -o etimes= -p 1) -ge 70 ]")
	routerBoots()
	c.WaitReady()
	labtest.Equal(t, "the default route", sh(c, "n1", "ip route show default"), "")
	c.Serve("one", "n1")
	c.Serve("two", "n2")
	c.ExpectReach("one", "two")

	t.Log("networkd restarts, and someone deletes the pod routes")
	pods := containersOf(c, "one") + containersOf(c, "two")
	sh(c, "n2", "systemctl restart systemd-networkd")
	labtest.Contains(t, "the deleted routes", sh(c, "n1", "ip route show root 10.244.0.0/16 dev eth0; ip route flush root 10.244.0.0/16 dev eth0"), "via")
	c.ExpectReach("one", "two")

	t.Log("the daemon crashes, and is restarted")
	const processes = "systemctl show -P MainPID nodeinit-etcd kube-apiserver containerd kubelet kube-proxy flannel"
	before := sh(c, "n1", processes)
	for _, script := range []string{"systemctl kill --signal=KILL nodeinit", "systemctl restart nodeinit"} {
		daemon := sh(c, "n1", "systemctl show -P MainPID nodeinit")
		sh(c, "n1", script)
		c.WaitExec("n1", "[ $(systemctl show -P MainPID nodeinit) != "+daemon+" ] && systemctl show nodeinit -P StatusText | grep 'is Ready'")
		c.WaitReady()
	}
	labtest.Equal(t, "the other units' processes", sh(c, "n1", processes), before)
	labtest.Equal(t, "the pods", containersOf(c, "one")+containersOf(c, "two"), pods)

	t.Log("with broadcast dropped too, the VIP and peers are still ways in")
	dropMulticast()
	filter(c, lab.Router, "bridge", "forward", "udp dport 9744 drop")
	c.Add("1")
	c.Add("1", labtest.Set("vip=", "peers=["+c.Machine("n4").Address.String()+"]"))
	c.ExpectNodes("n1", "n2", "n3", "n4", "n5")
}

func TestRangesAndTheVIPGiveWayToTheLAN(t *testing.T) {
	c := labtest.Up(t, "2", labtest.LeaveOff())
	sh(c, lab.Client, "ip address add "+lab.VIP+"/32 dev eth0")
	stranger := sh(c, lab.Client, "ip -brief link show eth0 | awk '{print $3}'")

	t.Log("a range that the seed names is refused")
	explicit := c.Add("1", labtest.NoWait(), labtest.Set("initialNodes=1", "vip=", "podCIDR=10.77.0.0/16"))[0]
	c.WaitCondition(explicit, "RangeOverlap", "podCIDR 10.77.0.0/16 overlaps this machine's network 10.77.0.0/24")
	labtest.Equal(t, "its cluster", c.StatusFrom(explicit).ClusterID, "")
	c.Off(explicit)

	t.Log("the default ranges move")
	c.SetSeed("n2", labtest.Set("role=worker"))
	c.On(lab.SameAddress, "n1")
	c.WaitCondition("n1", "WaitingForMachines", "1 of 2")
	sh(c, "n1", "ip route add 10.244.7.0/24 via 10.77.0.1; ip route add 10.96.0.0/12 via 10.77.0.1")
	c.On(lab.SameAddress, "n2")
	c.WaitReady()
	labtest.Equal(t, "the DNS Service", c.Status().DNS, "172.29.0.10")

	t.Log("a stranger keeps the VIP until it lets go")
	c.WaitExplained("n1", "VIPInUse", stranger)
	labtest.Equal(t, "the holder", c.Status().VIP.Holder, "")
	sh(c, lab.Client, "ip address del "+lab.VIP+"/32 dev eth0")
	labtest.Equal(t, "the holder", c.Holder(), "n1")

	t.Log("the ranges stay, though the reason for them is gone")
	powerCycle(c, lab.SameAddress, "n1")
	c.WaitReady()
	labtest.Equal(t, "the DNS Service", c.Status().DNS, "172.29.0.10")
	labtest.Contains(t, "n2's pod range", c.Kubectl("get", "node", "n2", "-o", "jsonpath={.spec.podCIDR}"), "172.28.")
}

// A restore does the same to machines that have founded an empty cluster, unless their ranges happen to match.
func TestPodNetworkFollowsAChangedRange(t *testing.T) {
	c := labtest.Up(t, "1")
	c.Add("1")
	c.Serve("one", "n1")
	c.Serve("before", "n2")
	podRange := func() string { return c.Kubectl("get", "node", "n2", "-o", "jsonpath={.spec.podCIDR}") }
	boot, old := c.Node("n2").Boot, podRange()

	c.Kubectl("delete", "node", "n2")
	c.WaitStatus("n2 is Ready in another boot", func(status api.Status) error {
		node, _ := status.Node("n2")
		return labtest.Same(node.Ready && node.Boot != boot, true)
	})
	if podRange() == old {
		t.Errorf("it rebooted, though its range is still %s", old)
	}
	c.Serve("after", "n2")
	c.ExpectReach("after", "one")
	c.ExpectReach("one", "after")
}
