//go:build faults && linux

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// nodeAt returns the node that runs on a machine, whatever its name.
func nodeAt(c *labtest.Cluster, machine string) (found api.Node) {
	address := c.Machine(machine).Address.String()
	c.WaitStatus("a Ready node runs on "+machine, func(status api.Status) error {
		for _, node := range status.Nodes {
			if node.Address == address && node.Ready {
				found = node
				return nil
			}
		}
		return fmt.Errorf("the nodes are %+v", status.Nodes)
	})
	return found
}

// namesake is the lab's seed with a hostname, and the same instance-id for all who get it.
func namesake(t *testing.T, c *labtest.Cluster, hostname string) labtest.Option {
	userData, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "user-data"))
	labtest.Must(t, err)
	return labtest.Files(map[string][]byte{"user-data": userData, "meta-data": []byte("instance-id: same\nlocal-hostname: " + hostname + "\n")})
}

// Containers all have the SMBIOS data of their host, so every scenario has equal UUIDs.
func TestCopiesAndNamesakesAreDistinctNodes(t *testing.T) {
	c := labtest.Up(t, "3")
	original, seat := c.Node("n2"), seatOf(t, c, "n2")
	c.Put("greeting", "hello")

	t.Log("blank machines with a rebooting voter's hostname do not displace it")
	c.Off("n2")
	copied := c.Add("1", labtest.LeaveOff())[0]
	copyDisk(t, c.Machine("n2").Disk, c.Machine(copied).Disk)
	twins := c.Add("2", namesake(t, c, "n2"), labtest.NoWait())
	first, second := nodeAt(c, twins[0]), nodeAt(c, twins[1])
	if first.Name == second.Name || !strings.HasPrefix(first.Name, "n2-") || !strings.HasPrefix(second.Name, "n2-") || first.Voter || second.Voter {
		t.Errorf("they became %+v and %+v", first, second)
	}
	c.Off(twins...)
	c.On(lab.SameAddress, "n2")
	labtest.Equal(t, "the ID of n2", nodeAt(c, "n2").ID, original.ID)

	t.Log("a copy of a voter's disk becomes a node of its own")
	c.On(lab.SameAddress, copied)
	if node := nodeAt(c, copied); node.ID == original.ID || node.Name == "n2" || node.Voter {
		t.Errorf("the copy became %+v", node)
	}
	labtest.Equal(t, "what the copy's etcd did", sh(c, copied, "journalctl -q -u nodeinit-etcd --since @$(stat -c %Y /run/nodeinit/boot.json)"), "")
	labtest.Equal(t, "the original's seat", seatOf(t, c, "n2"), seat)

	t.Log("a card moved to a new board keeps its name, and earns its vote again")
	c.Off("n2", copied)
	board := c.Add("1", namesake(t, c, "n2"), labtest.LeaveOff())[0]
	copyDisk(t, c.Machine("n2").Disk, c.Machine(board).Disk)
	c.On(lab.SameAddress, board)
	waitNewSeat(t, c, board, seat)
	c.WaitVoters("n1", "n2", "n3")
	moved := nodeAt(c, board)
	labtest.Equal(t, "the moved node", moved.Name+" "+moved.ID, "n2 "+original.ID)
	c.Expect("greeting", "hello")
}

func TestStaleDiskOfTheFirstVoterNeverWins(t *testing.T) {
	c := labtest.Up(t, "1")
	c.Off("n1")
	stale := filepath.Join(t.TempDir(), "disk")
	copyDisk(t, c.Machine("n1").Disk, stale)
	c.On(lab.SameAddress, "n1")
	c.Add("2")
	c.Put("greeting", "written after the copy")

	// It takes itself for the only voter, and is given the time to lead before the real ones have a quorum.
	c.Off(c.Nodes()...)
	copyDisk(t, stale, c.Machine("n1").Disk)
	c.On(lab.SameAddress, "n1")
	c.WaitExec("n1", "ip address | grep "+lab.VIP)
	c.On(lab.SameAddress, "n2")
	c.WaitCondition("n1", "EtcdFailing", "n2 has seen a later state")
	c.WaitCondition("n2", "NoQuorum", "n3")
	c.WaitExec("n1", "! systemctl is-active nodeinit-etcd && ! ip address | grep "+lab.VIP)
	c.On(lab.SameAddress, "n3")
	c.WaitExec("n1", "test -d "+nodeDir+"/etcd.aside-1")
	c.WaitVoters("n1", "n2", "n3")
	c.WaitReady()
	c.Expect("greeting", "written after the copy")
}

func TestBlankMachinesWaitForAClusterThatIsOff(t *testing.T) {
	c := labtest.Up(t, "3")
	clusterID, founders := c.Status().ClusterID, c.Nodes()
	c.Off(founders...)
	late := c.Add("2", labtest.NoWait())
	c.WaitCondition(late[0], "WaitingForMachines", "2 of 3")
	c.Consistently("they found nothing", 15*time.Second, func() error { return labtest.Same(c.StatusFrom(late[1]).ClusterID, "") })

	c.On(lab.SameAddress, founders...)
	c.WaitReady()
	labtest.Equal(t, "their cluster", c.StatusFrom(late[1]).ClusterID, clusterID)
	c.ExpectNodes(c.Nodes()...)
}
