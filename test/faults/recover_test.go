//go:build faults && linux

package faults

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestRecoverFromOneSurvivingVoter(t *testing.T) {
	c := labtest.Up(t, "3")
	_, err := c.TryNodeinit("recover", "--yes")
	labtest.Fails(t, "recovering a cluster that is well", err, "nothing to recover")
	putSecret(c)
	c.Put("greeting", "hello")
	survivor := c.Holder()
	lost := c.Nodes(survivor)

	// The survivor reboots too, so its etcd never gets as far as serving.
	c.Off(c.Nodes()...)
	c.On(lab.SameAddress, survivor)
	c.WaitCondition(survivor, "NoQuorum", "cannot reach")
	_, err = c.TryNodeinit("recover")
	labtest.Fails(t, "a recovery that nobody agreed to", err, "will be lost")
	labtest.Equal(t, "the leader", c.StatusFrom(survivor).Leader, "")

	c.ExecInput(lab.Client, "y\n", "nodeinit", "recover")
	c.Expect("greeting", "hello")
	expectSecret(c)
	c.Put("greeting", "after the recovery")

	c.On(lab.SameAddress, lost...)
	for _, old := range lost {
		c.WaitExec(old, "test -d "+nodeDir+"/etcd.aside-1")
	}
	c.WaitVoters("n1", "n2", "n3")
	c.WaitReady()
	c.Expect("greeting", "after the recovery")
}

func TestRecoverFreesAPledgeToALostMachine(t *testing.T) {
	c := labtest.Up(t, "3", labtest.LeaveOff())
	c.SetSeed("n1", labtest.Set("role=control-plane"))
	// n1 asks for pledges, and never hears that n3 gave one.
	c.On(lab.SameAddress, "n3")
	c.WaitCondition("n3", "WaitingForMachines", "1 of 3")
	filter(c, "n3", "inet", "output", "ip daddr "+c.Machine("n1").Address.String()+" tcp dport 9743 drop")
	c.On(lab.SameAddress, "n1", "n2")
	c.WaitExec("n2", `grep '"name":"n1"' `+nodeDir+"/founding.json")
	c.Off("n1")
	c.Add("1", labtest.NoWait())
	c.WaitCondition("n2", "PledgeStranded", "n1 went silent")

	c.Nodeinit("recover", "--yes")
	c.WaitReady()
	c.WaitVoters("n2", "n3", "n4")
}
