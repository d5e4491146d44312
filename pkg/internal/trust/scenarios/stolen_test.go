//go:build e2e && linux

package scenarios

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAfterATheftNothingOldComesBack(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("replaceAfter=1h"))
	voters := c.Nodes()
	c.Add("2", labtest.Set("role=worker"))
	c.Serve("web", "n4")
	putSecret(c, "key")
	c.Nodeinit("kubeconfig", "--user", "lee", "-o", "lee")
	c.Nodeinit("backup", "-o", "old")
	// The key of the voter that will be off is not among them, since that is how it catches up.
	stays := c.Status().Leader
	old, pods := append(everyCredential(c, stays), onDiskOf(c, "n5", keyringOf(c))...), podsOf(c)
	c.Nodeinit("access", "revoke", "lee")
	away := c.Nodes("n4", "n5", stays)[0]
	c.Off("n5", away)
	c.WaitStatus("it is missed", func(api.Status) error { return labtest.Same(c.Node("n5").Has("NodeSilent"), true) })
	c.Nodeinit("node", "remove", "n5", "--yes")

	_, err := c.TryNodeinit("rotate", "--stolen")
	for _, want := range []string{"n4, worker at " + c.Machine("n4").Address.String(), "kim, admin", "Off: " + away, "nothing was changed"} {
		labtest.Fails(t, "the question", err, want)
	}
	said := c.Rotate("--stolen")
	labtest.Contains(t, "what it says", said, "Secrets may have been read")
	labtest.Contains(t, "what it says", said, "Workloads may have been planted")
	c.WaitReady()
	expectAllRefused(t, c, old, c.Nodes("n5", away)...)
	expectSecrets(c, "key")
	labtest.Equal(t, "the containers", podsOf(c), pods)

	t.Log("the voter that was off catches up where its vote is needed, and the removed node erases itself")
	leader := c.Status().Leader
	c.Off(leader)
	c.On(lab.NewAddress, away)
	c.WaitStatus("there is a leader again", func(api.Status) error { return nil })
	c.On(lab.SameAddress, leader)
	c.WaitReady()
	expectOneKey(t, c, away)
	c.On(lab.SameAddress, "n5")
	c.WaitConsole("n5", "this node was removed")
	c.Off("n5")

	expectRestored := func(machines ...string) {
		t.Helper()
		c.WaitStatus("the backup's keys are cleared away", func(s api.Status) error {
			return labtest.Same(fmt.Sprint(cmp.Or(s.Rotation, new(api.Rotation)).Token, cmp.Or(s.Rotation, new(api.Rotation)).Step), string(keyringOf(c).Signer()))
		})
		expectSecrets(c, "key")
		expectOneKey(t, c, c.Status().Leader)
		expectAllRefused(t, c, old, machines...)
		if _, listed := c.Status().Node("n5"); listed || strings.Contains(c.Nodeinit("access", "list"), "lee") {
			t.Errorf("n5 or lee is back:\n%s\n%s", c.Nodeinit("status"), c.Nodeinit("access", "list"))
		}
	}
	t.Log("a backup from before comes back without its keys")
	c.Kubectl("delete", "secret", "key")
	c.Nodeinit("restore", "old", "--yes")
	c.WaitVoters(voters...)
	c.WaitReady()
	expectRestored(c.Nodes("n5")...)

	t.Log("and so on a blank machine, from the seed's folder alone")
	c.Off(c.Nodes("n5")...)
	blank := c.Add("1", labtest.Set("initialNodes="), labtest.NoWait())[0]
	c.WaitCondition(blank, "WaitingForCluster", "")
	c.Nodeinit("restore", "old", "--yes")
	expectRestored(blank)
}

func TestADiskThatWasLeftOutFollowsTheTokenOnItsCard(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	c.Add("1")
	id := c.Node("n2").ID
	c.Rotate("--stolen")
	c.WaitReady()

	t.Log("n2 is as an old copy of its disk would be")
	c.Exec("n2", "sh", "-c", "systemctl stop nodeinit; rm /var/lib/nodeinit/tokens.json; systemctl start nodeinit")
	c.WaitConsole("n2", "put the new seed on its card")
	c.Off("n2")
	c.SetSeed("n2")
	c.On(lab.SameAddress, "n2")
	c.WaitReady()
	labtest.Equal(t, "its ID", c.Node("n2").ID, id)
	c.WaitExec(lab.Client, "nodeinit doctor")
}
