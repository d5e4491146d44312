//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const replaceAfter = 20 * time.Second

func threeVoters(c *labtest.Cluster) (leader, one, other string) {
	leader = c.Holder()
	followers := slices.DeleteFunc(labtest.Voters(c.Status()), func(name string) bool { return name == leader })
	return leader, followers[0], followers[1]
}

func TestDeadVoterIsReplacedAndReturnsAsAWorker(t *testing.T) {
	c := labtest.Up(t, "4", labtest.Set("replaceAfter="+replaceAfter.String()))
	voters := labtest.Voters(c.Status())
	dead := c.Holder()

	seat := seatOf(t, c, dead)
	powerCycle(c, lab.SameAddress, dead)
	c.WaitReady()
	c.WaitVoters(voters...)
	labtest.Equal(t, "the seat after a short reboot", seatOf(t, c, dead), seat)

	c.Off(dead)
	off, writes := time.Now(), 0
	c.WaitStatus("the dead voter is replaced", func(status api.Status) error {
		writes++
		c.Put("progress", fmt.Sprint(writes))
		if now := labtest.Voters(status); !slices.Equal(now, c.Nodes(dead)) {
			return fmt.Errorf("the voters are %v", now)
		}
		return nil
	})
	took := time.Since(off)
	t.Logf("replaced after %.0f s, with %d writes meanwhile", took.Seconds(), writes)
	if took < replaceAfter || writes < 5 {
		t.Error("that is before replaceAfter, or writes did not go on")
	}
	c.WaitControlPlane(c.Nodes(dead)...)

	c.On(lab.SameAddress, dead)
	c.WaitExec(dead, "test -f "+nodeDir+"/etcd.aside-1/member/snap/db && ! systemctl is-active nodeinit-etcd kube-apiserver")
	c.WaitReady()
	labtest.Equal(t, "the role of the voter that returned", c.Node(dead).Role, api.RoleWorker)
	c.Expect("progress", fmt.Sprint(writes))
}

func TestReplacementResumesAfterTheSpareAndTheLeaderDie(t *testing.T) {
	c := labtest.Up(t, "5", labtest.Set("replaceAfter=5s"))
	leader, dead, follower := threeVoters(c)
	spares := c.Nodes(leader, dead, follower)
	c.Put("greeting", "hello")

	// A spare that cannot reach etcd stays a learner, which holds the plan between two steps.
	undo := map[string]func(){}
	for _, spare := range spares {
		undo[spare] = filter(c, spare, "inet", "output", "tcp dport 2380 drop")
	}
	c.Off(dead)
	var learner, other string
	c.Eventually("a spare is a learner", func() error {
		for i, spare := range spares {
			if seatOf(t, c, spare) != "" {
				learner, other = spare, spares[1-i]
				return nil
			}
		}
		return fmt.Errorf("none of %v has a seat", spares)
	})
	c.WaitVoters(leader, follower)

	c.Off(learner, leader)
	undo[other]()
	c.WaitCondition(follower, "NoQuorum", leader)
	c.On(lab.SameAddress, leader)
	c.WaitVoters(leader, follower, other)
	c.WaitReady()
	c.Expect("greeting", "hello")
}

// doubt has a voter's etcd take a working peer for inactive, as it does when a send to the peer's old
// address fails late. A peer that it cannot dial, but that dials it, has that effect without the race.
func doubt(c *labtest.Cluster, voter, doubted string) (undo func()) {
	return filter(c, voter, "inet", "output", fmt.Sprintf("ip daddr %s tcp dport 2380 tcp flags syn / syn,ack reject with tcp reset", c.Machine(doubted).Address))
}

// reconnect ends a follower's links, which a filter of new connections leaves alone.
func reconnect(c *labtest.Cluster, follower, to string) {
	sh(c, follower, "systemctl restart nodeinit-etcd")
	c.WaitExec(follower, fmt.Sprintf("ss -Htn state established dst %s:2380 | grep -q .", c.Machine(to).Address))
}

func TestVoterIsReplacedThoughTheLeaderDoubtsAWorkingPeer(t *testing.T) {
	c := labtest.Up(t, "4", labtest.Set("replaceAfter=10s"))
	leader, doubted, dead := threeVoters(c)

	doubt(c, leader, doubted)
	reconnect(c, doubted, leader)
	c.Off(dead)

	c.WaitVoters(c.Nodes(dead)...)
	// Had the lead moved, another member would have been asked anyway.
	labtest.Equal(t, "the leader", c.Holder(), leader)
	sh(c, leader, "journalctl -u nodeinit-etcd | grep -q 'rejecting member add request'")
}

func TestLiveVoterIsRemovedThoughTheLeaderDoubtsAWorkingPeer(t *testing.T) {
	c := labtest.Up(t, "4")
	leader, doubted, leaving := threeVoters(c)
	c.Put("greeting", "hello")

	doubt(c, leader, doubted)
	reconnect(c, doubted, leader)
	c.Eventually("the restarted voter counts for the quorum", func() error {
		_, err := c.TryNodeinit("node", "remove", leaving, "--yes")
		if err != nil {
			labtest.Must(t, labtest.Holds(err.Error(), "bring back "+doubted))
		}
		return err
	})

	c.WaitVoters(c.Nodes(leaving)...)
	labtest.Equal(t, "the leader", c.Holder(), leader)
	sh(c, leader, "journalctl -u nodeinit-etcd | grep -q 'rejecting member remove request'")
	c.Expect("greeting", "hello")
}

func TestStatusTellsOfALearnerThatEveryVoterRefuses(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("controlPlanes=5"))
	leader := c.Holder()
	one, other := c.Nodes(leader)[0], c.Nodes(leader)[1]

	ring := []func(){doubt(c, leader, one), doubt(c, one, other), doubt(c, other, leader)}
	reconnect(c, one, leader)
	reconnect(c, other, one)
	c.Add("2", labtest.NoWait())

	c.WaitCondition(c.Holder(), "VotersStuck", "add learner")
	c.WaitVoters(leader, one, other)
	c.Put("greeting", "hello")

	for _, undo := range ring {
		undo()
	}
	c.WaitVoters(c.Nodes()...)
	c.WaitStatus("the condition ends", func(status api.Status) error {
		if slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.Has("VotersStuck") }) {
			return errors.New("a node still has VotersStuck")
		}
		return nil
	})
	c.Expect("greeting", "hello")
}
