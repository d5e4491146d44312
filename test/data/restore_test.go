//go:build e2e && linux

package data

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/s3test"
)

// oddFiles are all that a careless copy would lose, but for a sparse file.
var oddFiles = []tar.Header{
	{Typeflag: tar.TypeDir, Name: "./", Mode: 0o2750, Uid: 70, Gid: 71},
	{Typeflag: tar.TypeReg, Name: "./a file\n", Mode: 0o4711, Uid: 1234, Gid: 5678, PAXRecords: map[string]string{"SCHILY.xattr.user.colour": "blue"}},
	{Typeflag: tar.TypeLink, Name: "./hard", Linkname: "./a file\n"},
	{Typeflag: tar.TypeSymlink, Name: "./soft", Linkname: "/etc/nowhere", Uid: 9},
	{Typeflag: tar.TypeFifo, Name: "./pipe", Mode: 0o600},
}

const oddFacts = `stat -c '%n %F %a %u:%g %h %s' . a* hard soft pipe sparse | grep -v '^\. '; stat -c '%a %u:%g' .; readlink soft; tail -c 3 sparse; [ $(du -k sparse | cut -f1) -lt 10000 ]`

// plantOddFiles returns the facts about them.
func plantOddFiles(t *testing.T, c *labtest.Cluster, node string) string {
	notebook(c, "odd", "100Mi", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}")
	prints(c, "odd", "truncate -s 1G sparse && printf end >>sparse", "")
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, header := range oddFiles {
		labtest.Must(t, writer.WriteHeader(&header))
	}
	labtest.Must(t, writer.Close())
	c.ExecInput(node, packed.String(), "sh", "-c", "tar -x --xattrs --numeric-owner -C /var/lib/nodeinit/volumes/*_data-odd-0/")
	facts, err := try(c, "odd", oddFacts)
	labtest.Must(t, err)
	labtest.Contains(t, "the files", facts, "4711 1234:5678 2")
	return facts
}

func expectOddFiles(t *testing.T, c *labtest.Cluster, facts string) {
	prints(c, "odd", oddFacts, facts)
	c.Nodeinit("volume", "export", "default/data-odd-0", "-o", "odd.tar")
	exported, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "odd.tar"))
	labtest.Must(t, err)
	for reader := tar.NewReader(bytes.NewReader(exported)); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			t.Fatal("the extended attribute is lost")
		}
		if labtest.Must(t, err); header.PAXRecords["SCHILY.xattr.user.colour"] == "blue" {
			break
		}
	}
	labtest.Equal(t, "its limit", volumeOf(t, c, "default/data-odd-0", api.VolumeInUse).Limit, 100<<20)
}

func TestOneFileBringsADatabaseBackOnFewerMachinesWithOtherNames(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	c.Add("1", labtest.Set("role=worker"))
	c.Timeout = 3 * time.Minute
	startDatabase(c, "n2")
	facts := plantOddFiles(t, c, "n2")
	committed, stop := keepCommitting(t, c)
	before := committed.Load()
	c.Nodeinit("backup", "-o", "saved")
	stop()
	if committed.Load() == before {
		t.Fatal("the database took no write during the backup")
	}
	expectSpoiltFilesRefused(t, c)

	t.Log("one claim is restored from the file, and nothing else")
	prints(c, "odd", "rm hard", "")
	c.Nodeinit("volume", "restore", "default/data-odd-0", "--file", "saved", "--yes")
	prints(c, "odd", oddFacts, facts)
	expectRows(t, c, committed.Load())

	t.Log("a backup without a machine that is off says what it lacks")
	c.Off("n2")
	c.WaitSilent("n2")
	_, err := c.TryNodeinit("backup", "-o", "partial")
	labtest.Fails(t, "the backup", err, "It lacks the claim default/data-db-0: n2 does not answer")

	c.Off("n1")
	blank := c.Add("1", labtest.Set("initialNodes="), labtest.NoWait())[0]
	c.WaitCondition(blank, "WaitingForCluster", "")
	t.Log("the restore is interrupted as it copies a volume, and goes on")
	c.Exec(lab.Client, "sh", "-c", `nodeinit restore saved --yes 2>log & until grep -q 'restoring the claim' log; do kill -0 $! || { cat log; exit 1; }; sleep 0.1; done; kill -9 $!`)
	t.Log(c.Exec(lab.Client, "sh", "-c", "cat log; nodeinit restore saved --yes --volumes-only 2>&1"))
	expectRows(t, c, before)
	expectOddFiles(t, c, facts)
	labtest.Equal(t, "the database's node", c.Kubectl("get", "pod", "db-0", "-o", "jsonpath={.spec.nodeName}"), blank)
}

func expectSpoiltFilesRefused(t *testing.T, c *labtest.Cluster) {
	good, err := os.ReadFile(filepath.Join(c.Lab.SeedDir(), "saved"))
	labtest.Must(t, err)
	if bytes.Contains(good, []byte("PG_VERSION")) {
		t.Error("the volume is not encrypted")
	}
	altered := slices.Clone(good)
	copy(altered[len(altered)/2:], bytes.Repeat([]byte{1}, 2000))
	for want, content := range map[string][]byte{"cut short": good[:len(good)/2], "altered": altered} {
		labtest.Must(t, os.WriteFile(filepath.Join(c.Lab.SeedDir(), "bad"), content, 0o600))
		_, err := c.TryNodeinit("restore", "bad", "--yes")
		labtest.Fails(t, "the restore", err, want)
	}
	labtest.Equal(t, "the epoch", c.Status().Epoch, 0)
}

// copyAfter waits for a scheduled backup of a claim that began after a time.
func copyAfter(t *testing.T, c *labtest.Cluster, claim string, since time.Time) (found api.Copy) {
	t.Helper()
	c.Eventually("a scheduled backup of "+claim+" is taken", func() error {
		all := decode[api.Backups](t, c.Nodeinit("backup", "list", "--json"))
		for _, found = range all.Copies {
			if found.Claim == claim && found.Taken.After(since) {
				return nil
			}
		}
		return fmt.Errorf("there are %+v, and the status says %v", all, c.Status().Uncopied)
	})
	return found
}

func TestTheBucketBringsADatabaseBackAfterEveryDiskIsWiped(t *testing.T) {
	s3 := s3test.Prepare(t, netip.MustParseAddrPort(lab.ClientAddress+":9000"), t.TempDir())
	c := labtest.Up(t, "3", labtest.Set(fmt.Sprintf("backup={every: 30s, keep: 3, s3: {endpoint: %q, bucket: %q, prefix: home, accessKey: %q, secretKey: %q, ca: %q}}",
		s3.S3.Endpoint, s3.S3.Bucket, string(s3.S3.AccessKey), string(s3.S3.SecretKey), s3.S3.CA)))
	c.Timeout = 4 * time.Minute
	startDatabase(c, "n2")
	facts := plantOddFiles(t, c, "n2")
	leader := c.Status().Leader
	c.WaitCondition(leader, "BackupOld", "the claim default/data-")
	c.WaitStatus("the status names the cause", func(s api.Status) error { return labtest.Holds(fmt.Sprint(s.Uncopied), "connection refused") })

	c.Background(s3.Command...)
	committed, stop := keepCommitting(t, c)
	copyAfter(t, c, "default/data-db-0", time.Now())
	before, since := committed.Load(), time.Now()
	last := copyAfter(t, c, "default/data-db-0", since)
	copyAfter(t, c, "default/data-odd-0", since)
	var objects api.ObjectsBackup
	c.Eventually("the objects are in the bucket too", func() error {
		for _, objects = range decode[api.Backups](t, c.Nodeinit("backup", "list", "--json")).Objects {
			if objects.Place == "s3" && objects.Taken.After(since.Add(time.Second)) {
				return nil
			}
		}
		return errors.New("they are not")
	})
	c.WaitExec(lab.Client, "nodeinit doctor")
	labtest.Equal(t, "what has no copy", len(c.Status().Uncopied), 0)
	if _, err := os.Stat(filepath.Join(s3.BucketDir, last.Repository, "config")); err != nil || !strings.HasPrefix(last.Repository, "home/"+c.Lab.Name()+"-") {
		t.Errorf("the repository is not at %s: %v", last.Repository, err)
	}
	stop()

	t.Log("the blank machines found an empty cluster before anyone can restore")
	c.Off(c.Nodes()...)
	c.Reflash(c.Nodes()...)
	c.WaitReady()
	labtest.Contains(t, "the list on blank machines", c.Nodeinit("backup", "list"), objects.Name)
	t.Log(c.Exec(lab.Client, "sh", "-c", "nodeinit restore --yes s3:"+objects.Name+" 2>&1"))
	expectRows(t, c, before)
	expectOddFiles(t, c, facts)
}
