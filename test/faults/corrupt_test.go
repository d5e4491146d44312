//go:build faults && linux

package faults

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// corrupt overwrites part of a member's files while its etcd is frozen, and then kills it.
func corrupt(c *labtest.Cluster, node, script string) {
	sh(c, node, "systemctl kill --signal=STOP nodeinit-etcd; cd "+nodeDir+"/etcd/member; "+script+"; systemctl kill --signal=KILL nodeinit-etcd")
}

const (
	spoilLog      = "for f in wal/*.wal; do dd if=/dev/urandom of=$f bs=512 seek=1 count=8 conv=notrunc; done"
	spoilDatabase = "dd if=/dev/urandom of=snap/db bs=4096 count=64 conv=notrunc"
)

func TestCorruptMembersAreSyncedAgainOrExplained(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Put("greeting", "hello")
	for node, script := range map[string]string{"n1": spoilLog, "n2": spoilDatabase, "n3": "rm -r wal"} {
		seat := seatOf(t, c, node)
		corrupt(c, node, script)
		waitNewSeat(t, c, node, seat)
		c.WaitVoters("n1", "n2", "n3")
		c.WaitReady()
		c.Exec(node, "test", "-f", nodeDir+"/etcd.aside-1/member/snap/db")
	}
	c.Expect("greeting", "hello")

	t.Log("a flipped bit leaves the files readable, and is found all the same")
	c.Put("subtle", "as-it-was-written")
	seat := seatOf(t, c, "n1")
	c.WaitExec("n1", "grep -c as-it-was-written "+nodeDir+"/etcd/member/snap/db")
	sh(c, "n1", "systemctl kill --signal=STOP nodeinit-etcd; sed -i s/as-it-was-written/as-it-was-writtem/g "+nodeDir+"/etcd/member/snap/db")
	c.Eventually("its etcd is missed", func() error { return labtest.Holds(c.Nodeinit("status"), "etcd is down on n1") })
	sh(c, "n1", "systemctl kill --signal=KILL nodeinit-etcd")
	waitNewSeat(t, c, "n1", seat)
	c.WaitVoters("n1", "n2", "n3")
	c.WaitReady()
	c.WaitKubectl("as-it-was-written", "--server", "https://"+c.Machine("n1").Address.String()+":6443", "get", "configmap", "subtle", "-o", "jsonpath={.data.value}")

	t.Log("with a majority corrupt, nothing is done without a command")
	seats := seatOf(t, c, "n1") + seatOf(t, c, "n2") + seatOf(t, c, "n3")
	corrupt(c, "n1", spoilLog)
	corrupt(c, "n2", spoilLog)
	c.WaitCondition("n1", "EtcdFailing", "keeps exiting")
	c.WaitCondition("n3", "NoQuorum", "etcd cannot run on")
	c.Consistently("all seats are kept", 10*time.Second, func() error {
		return labtest.Same(seatOf(t, c, "n1")+seatOf(t, c, "n2")+seatOf(t, c, "n3"), seats)
	})

	c.Nodeinit("recover", "--yes")
	c.WaitVoters("n1", "n2", "n3")
	c.WaitReady()
	c.Expect("greeting", "hello")
}
