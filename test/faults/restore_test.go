//go:build faults && linux

package faults

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/s3test"
)

func TestRestoreOntoBlankMachinesWithNewAddresses(t *testing.T) {
	c := labtest.Up(t, "3")
	voters, clusterID := c.Nodes(), c.Status().ClusterID
	worker := c.Add("1", labtest.Set("role=worker"))[0]
	c.Put("greeting", "hello")
	putSecret(c)
	c.Serve("survivor", worker)
	pod := containersOf(c, "survivor")
	c.Nodeinit("backup", "-o", "saved")
	c.Put("greeting", "too late")
	expectBadBackupsRefused(t, c)

	t.Log("all voters are lost, and their replacements found an empty cluster before anyone can restore")
	c.Off(voters...)
	c.Cut(worker)
	var blank []string
	for _, name := range voters {
		blank = append(blank, c.Add("1", namesake(t, c, name), labtest.NoWait())...)
	}
	c.WaitReady()
	c.Heal(worker)
	if c.StatusFrom(blank[0]).ClusterID == clusterID {
		t.Fatal("the blank machines are in the old cluster")
	}
	c.Nodeinit("restore", "saved", "--yes", "--node", c.Machine(blank[0]).Address.String())
	c.WaitVoters(voters...)
	c.WaitReady()

	// All of this goes through the kubeconfig from before.
	labtest.Equal(t, "the cluster", c.Status().ClusterID, clusterID)
	c.Expect("greeting", "hello")
	expectSecret(c)
	c.ExpectNodes("n1", "n2", "n3", worker)
	c.Serve("newcomer", "n2")
	c.ExpectReach("survivor", "newcomer")
	labtest.Equal(t, "the worker's pod", containersOf(c, "survivor"), pod)

	t.Log("two old voters return, with a quorum of their own")
	c.Put("greeting", "after the restore")
	c.On(lab.SameAddress, "n1", "n2")
	for _, old := range []string{"n1", "n2"} {
		c.WaitExec(old, "test -d "+nodeDir+"/etcd.aside-1")
		labtest.Equal(t, "the role of the old "+old, nodeAt(c, old).Role, api.RoleWorker)
	}
	c.Expect("greeting", "after the restore")
}

func expectBadBackupsRefused(t *testing.T, c *labtest.Cluster) {
	good, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "saved"))
	labtest.Must(t, err)
	if strings.Contains(string(good), "greeting") {
		t.Error("the backup is not encrypted")
	}
	altered := slices.Clone(good)
	altered[len(altered)/2] ^= 1
	foreign, err := os.ReadFile("../../pkg/internal/backup/archive/testdata/format-1.backup")
	labtest.Must(t, err)

	config, err := c.Lab.Config()
	labtest.Must(t, err)
	client, err := api.NewClient(config, c.Lab.DialContext)
	labtest.Must(t, err)
	for want, content := range map[string][]byte{"cut short": good[:len(good)-100], "altered": altered, "another cluster": foreign} {
		labtest.Must(t, os.WriteFile(filepath.Join(c.Lab.SeedDir(), "bad"), content, 0o600))
		_, err := c.TryNodeinit("restore", "bad", "--yes")
		labtest.Fails(t, "the command's restore", err, want)
		// The node checks too, and does not rely on the command.
		_, err = client.Restore(t.Context(), lab.VIP, strings.NewReader(string(content)))
		labtest.Fails(t, "the node's restore", err, want)
	}
	_, err = c.TryNodeinit("restore", "saved")
	labtest.Fails(t, "a restore that nobody agreed to", err, "nothing was changed")
	labtest.Equal(t, "the epoch", c.Status().Epoch, 0)
	c.Expect("greeting", "too late")
}

func TestScheduledBackupFromS3RestoresOntoAWaitingMachine(t *testing.T) {
	s3 := s3test.Prepare(t, netip.MustParseAddrPort(lab.ClientAddress+":9000"), t.TempDir())
	ca, err := json.Marshal(s3.S3.CA)
	labtest.Must(t, err)
	c := labtest.Up(t, "1", labtest.Set(fmt.Sprintf("backup={every: 10s, keep: 2, s3: {endpoint: %q, bucket: %q, accessKey: %q, secretKey: %q, ca: %s}}",
		"https://"+lab.ClientAddress+":9000", s3.S3.Bucket, string(s3.S3.AccessKey), string(s3.S3.SecretKey), ca)))
	c.WaitCondition("n1", "BackupFailing", "")
	c.Background(s3.Command...)
	c.Put("greeting", "hello")

	local := func() []string { return backupIDs(strings.Fields(sh(c, "n1", "ls /var/lib/nodeinit/backups"))) }
	early := local()
	// The next backup counts as early too: it may have begun before the write.
	c.Eventually("the next backup is taken", func() error {
		now := local()
		if len(now) == 0 || slices.Contains(early, now[len(now)-1]) {
			return fmt.Errorf("the disk holds %v", now)
		}
		early = now
		return nil
	})
	c.Eventually("the disk and the bucket hold the same two later backups", func() error {
		now, stored := local(), backupIDs(s3.Objects(t))
		if len(now) != 2 || !slices.Equal(now, stored) || slices.Contains(early, now[0]) {
			return fmt.Errorf("they hold %v and %v", now, stored)
		}
		return nil
	})
	c.Off("n1")
	objects := s3.Objects(t)

	blank := c.Add("1", labtest.Set("initialNodes="), labtest.NoWait())[0]
	c.WaitCondition(blank, "WaitingForCluster", "")
	c.Nodeinit("restore", filepath.Join(s3.BucketDir, objects[0]), "--yes")
	c.Expect("greeting", "hello")
	c.Nodeinit("node", "remove", "n1", "--yes")
	c.ExpectNodes(blank)
	c.WaitReady()
}

// backupIDs returns the ends of the names. The rest differs between the disk and the bucket, as each counts for itself.
func backupIDs(names []string) []string {
	var ids []string
	for _, name := range names {
		ids = append(ids, name[strings.LastIndex(name, "-")+1:])
	}
	return ids
}
