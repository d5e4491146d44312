//go:build e2e && linux

package data

import (
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The voter in the VM follows. Emulated, it is too slow to keep the lead.
func TestAMirroredVolumeOnAVoterIsRebuiltElsewhereAndOutlivesIt(t *testing.T) {
	c := labtest.Up(t, "2", labtest.Set("backup=off"))
	voter := c.Add("qemu", labtest.LeaveOff())[0]
	workers := c.Add("qemu,qemu", labtest.LeaveOff(), labtest.Set("role=worker"))
	gone, third := workers[0], workers[1]
	c.On(lab.SameAddress, voter, gone)
	c.WaitVoters("n1", "n2", voter)
	c.Kubectl("cordon", "n1", "n2")
	for _, vm := range []string{voter, gone} {
		c.WaitKubectl("True", "get", "node", vm, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
	}
	startDatabaseOf(c, "mirrored")
	l := keepLedger(t, c)
	l.expectAll(t, c)

	labtest.Step(t, c, "a copy that is gone for ten minutes is built on a third machine, with no election", func(t *testing.T, c *labtest.Cluster) {
		sides(c, database)
		term := c.EtcdStatus("n1", labtest.NodeEtcd).RaftTerm
		c.Off(gone)
		lost := time.Now()
		l.expectAll(t, c)
		c.WaitExec(voter, "dd if=/dev/zero bs=1M count=600 | tr '\\0' x | dd of=$(echo /run/nodeinit-mirrors/*/mount)/ballast bs=1M iflag=fullblock oflag=direct")
		c.On(lab.SameAddress, third)
		c.Timeout = 15 * time.Minute
		waitMirror(c, database, api.MirrorCatchingUp)
		began := time.Now()
		copies := waitMirror(c, database, api.MirrorInSync).Copies
		t.Logf("the rebuild began after %.0f s, and took %.0f s", began.Sub(lost).Seconds(), time.Since(began).Seconds())
		labtest.Equal(t, "a copy is on the third machine", slices.ContainsFunc(copies, func(own api.MirrorCopy) bool { return own.Node == third }), true)
		labtest.Equal(t, "the elections", c.EtcdStatus("n1", labtest.NodeEtcd).RaftTerm-term, 0)
	})

	labtest.Step(t, c, "the voter loses power under the pod", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, database)
		labtest.Equal(t, "the pod's machine", user, voter)
		c.Off(voter)
		waitTakeover(t, c, l, other, time.Now())
		l.expectAll(t, c)
	})
}
