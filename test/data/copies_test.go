//go:build e2e && linux

package data

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestWithoutABucketCopiesGoToAnotherMachine(t *testing.T) {
	const notes = "default/data-notes-0"
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "backup={every: 20s, keep: 3}"))
	c.Timeout = 3 * time.Minute
	notebook(c, "notes", "200Mi", on("n1"))
	notebook(c, "cache", "200Mi", on("n1"))
	prints(c, "notes", "head -c 30000000 /dev/urandom >photo && echo first >note", "")
	c.Kubectl("annotate", "pvc", "data-cache-0", "nodeinit.internal/backup=disabled")
	c.WaitExec(lab.Client, "nodeinit status | grep 'claim "+notes+": .* no other machine'")
	c.Exec(lab.Client, "nodeinit", "doctor")

	c.Add("1", labtest.Set("role=worker"))
	first := copyAfter(t, c, notes, time.Time{})
	labtest.Equal(t, "its place", first.Place, "n2")
	c.WaitStatus("only the claim that has opted out lacks a copy", func(s api.Status) error {
		return labtest.Same(fmt.Sprint(s.Uncopied), "[{claim default/data-cache-0 it has opted out with nodeinit.internal/backup true}]")
	})

	t.Run("they are incremental and encrypted, and restic alone reads them", func(t *testing.T) {
		c := c.With(t)
		prints(c, "notes", "echo second-note >note", "")
		copyAfter(t, c, notes, time.Now())
		if mib, _ := strconv.Atoi(c.Exec("n2", "sh", "-c", "du -sm "+first.Repository+" | cut -f1")); mib < 28 || mib > 32 {
			t.Errorf("two copies of 29 MiB take %d", mib)
		}
		c.Exec("n2", "sh", "-c", "! grep -r -e second-note -e photo /var/lib/nodeinit/backups/copies")
		manual, err := os.ReadFile("../../docs/backups.md")
		labtest.Must(t, err)
		config, err := c.Lab.Config()
		labtest.Must(t, err)
		password := c.Exec(lab.Client, "env", "TOKEN="+string(config.Token), "NAME="+path.Base(first.Repository), "sh", "-c",
			regexp.MustCompile(`(?m)^export RESTIC_PASSWORD=.*`).FindString(string(manual))+"; echo $RESTIC_PASSWORD")
		labtest.Equal(t, "the note", c.Exec("n2", "env", "RESTIC_PASSWORD="+password, "restic", "--no-cache", "--no-lock", "-r", first.Repository, "dump", "latest", "/data/note"), "second-note")

		t.Log("what the place loses is stored again")
		c.Exec("n2", "sh", "-c", "rm $(ls -S "+first.Repository+"/data/*/* | head -1) && find "+first.Repository+"/data -type d -empty -delete")
		whole := copyAfter(t, c, notes, time.Now())
		prints(c, "notes", "md5sum <photo", c.Exec("n2", "env", "RESTIC_PASSWORD="+password, "sh", "-c", "restic --no-cache --no-lock -r "+whole.Repository+" dump latest /data/photo | md5sum"))
	})

	t.Run("a claim goes back to one of them, and old ones are deleted", func(t *testing.T) {
		c := c.With(t)
		good := copyAfter(t, c, notes, time.Now())
		prints(c, "notes", "echo spoilt >note", "")
		_, err := c.TryNodeinit("volume", "restore", notes, "--backup", good.ID)
		labtest.Fails(t, "a restore without consent", err, "nothing was changed")
		c.Nodeinit("volume", "restore", notes, "--backup", good.ID, "--yes")
		prints(c, "notes", "cat note", "second-note")
		volumeOf(t, c, notes, api.VolumeDeleted)
		c.WaitExec("n2", "! test -e "+first.Repository)
		c.WaitExec("n2", "[ $(ls "+path.Dir(first.Repository)+"/*_data-notes-0-*/snapshots | wc -l) = 3 ]")
		labtest.Equal(t, "copies of the claim that has opted out", strings.Count(c.Nodeinit("backup", "list"), "data-cache-0"), 0)
	})

	t.Run("a plain folder is copied from one point in time", func(t *testing.T) {
		c := c.With(t)
		c.PlainFolder("data-old-0", "n1")
		notebook(c, "old", "1Gi", "")
		// The first file is never behind the last.
		prints(c, "old", "head -c 30000000 /dev/urandom >m; (while :; do echo >>a; echo >>z; usleep 2000; done) >/dev/null 2>&1 &", "")
		taken := copyAfter(t, c, "default/data-old-0", time.Now())
		labtest.Contains(t, "the journal", c.Exec("n1", "journalctl", "-u", "nodeinit"), "paused the containers")
		prints(c, "old", "a=$(wc -l <a); sleep 1; [ $(wc -l <a) -gt $a ]", "")
		c.Nodeinit("volume", "restore", "default/data-old-0", "--backup", taken.ID, "--yes")
		prints(c, "old", "a=$(wc -l <a); sleep 1; ahead=$((a - $(wc -l <z))); [ $a -gt 0 -a $ahead -ge 0 -a $ahead -le 1 ]", "")
		volumeOf(t, c, "default/data-old-0", api.VolumeDeleted)
		labtest.Equal(t, "its limit", volumeOf(t, c, "default/data-old-0", api.VolumeInUse).Limit, 1<<30)
	})

	t.Run("a claim outlives its machine", func(t *testing.T) {
		c := c.With(t)
		c.Kubectl("delete", "statefulset", "notes", "old", "cache")
		c.Kubectl("cordon", "n1")
		notebook(c, "diary", "10Mi", "")
		prints(c, "diary", "echo dear >entry", "")
		labtest.Equal(t, "the place of a worker's copy", copyAfter(t, c, "default/data-diary-0", time.Now()).Place, "n1")
		c.Kubectl("uncordon", "n1")
		c.Off("n2")
		c.WaitSilent("n2")
		_, err := c.TryNodeinit("volume", "restore", "default/data-diary-0", "--yes")
		labtest.Fails(t, "a restore while its pod may run", err, "node remove n2")
		c.Nodeinit("node", "remove", "n2", "--yes", "--force")
		c.Nodeinit("volume", "restore", "default/data-diary-0", "--yes")
		prints(c, "diary", "cat entry", "dear")
	})
}
