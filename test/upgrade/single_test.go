//go:build upgrade && linux

package upgrade

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestBadBundlesAreRefusedBeforeAnySlotIsWritten(t *testing.T) {
	c := labtest.Up(t, "1")
	sound, err := os.ReadFile(bundleOf(t, "b"))
	labtest.Must(t, err)
	lines := bytes.SplitAfterN(sound, []byte("\n"), 4)
	altered := slices.Clone(sound)
	altered[len(altered)/2] ^= 1
	stubs := labtest.Need(t, "NODEINIT_RELEASES")
	paths := map[string]string{
		"not a bundle":                         labtest.Need(t, "NODEINIT_IMAGE"),
		"this image trusts only":               filepath.Join(stubs, "other-key.bundle"),
		"none of the bundles is for that":      filepath.Join(stubs, "other-architecture.bundle"),
		"moves by one minor release at a time": bundleOf(t, "future"),
	}
	for want, content := range map[string][]byte{
		"it is truncated":  sound[:len(sound)-1],
		"was altered":      altered,
		"it is not signed": slices.Concat(lines[0], lines[1], []byte("\n"), lines[3]),
	} {
		paths[want] = filepath.Join(t.TempDir(), "bad.bundle")
		labtest.Must(t, os.WriteFile(paths[want], content, 0o600))
		// The node must not rely on the command's own check.
		labtest.Fails(t, "an upload", upload(t, c, paths[want]), want)
	}
	labtest.Fails(t, "an upload", upload(t, c, paths["this image trusts only"]), "this image trusts only")
	for want, path := range paths {
		_, err := c.TryNodeinit("upgrade", "--yes", path)
		labtest.Fails(t, "an upgrade", err, want)
	}
	_, err = c.TryNodeinit("upgrade", bundleOf(t, "b"))
	labtest.Fails(t, "an upgrade without consent", err, "nothing was changed")
	_, err = c.TryNodeinit("rollback", "--yes")
	labtest.Fails(t, "a rollback", err, "nothing to roll back to")
	labtest.Equal(t, "the uploads", sh(c, "n1", "ls /var/lib/nodeinit/bundles"), "")
	expectUntouched(t, c)
}

func upload(t *testing.T, c *labtest.Cluster, path string) error {
	config, err := c.Lab.Config()
	labtest.Must(t, err)
	client, err := api.NewClient(config, c.Lab.DialContext)
	labtest.Must(t, err)
	file, err := os.Open(path)
	labtest.Must(t, err)
	defer file.Close()
	return client.UploadBundle(t.Context(), c.Machine("n1").Address.String(), file, nil)
}

// The first release refuses the same bundle.
func TestAReleaseBringsTrustInAnotherKey(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Image(built(t, "b", ".raw")))
	plan := c.Nodeinit("upgrade", "--dry-run", filepath.Join(labtest.Need(t, "NODEINIT_RELEASES"), "other-key.bundle"))
	labtest.Contains(t, "the plan", plan, "stub")
}

func TestASingleNodeFallsBackAndThenUpgrades(t *testing.T) {
	c := labtest.Up(t, "1")
	c.Timeout = 5 * time.Minute
	c.Put("greeting", "hello")
	c.Serve("probe", "n1")
	a := c.Node("n1").Version
	for fault, want := range map[string]string{
		"exit": "its daemon kept exiting (panic: this build is broken)",
		"ail":  "it was not healthy after 60 s (this build gets nowhere)",
	} {
		sh(c, "n1", "echo "+fault+" >/var/lib/fault")
		_, err := c.TryNodeinit("upgrade", "--yes", "--trial-timeout=1m", bundleOf(t, "broken"))
		labtest.Fails(t, "the upgrade", err, "n1 could not be brought to broken: it fell back to "+a+", because "+want)
		c.WaitCondition("n1", "UpgradeHalted", want)
		expectVersions(t, c, a, "n1")
	}
	c.Nodeinit("rollback", "--yes")
	labtest.Equal(t, "the halt", c.Node("n1").Has("UpgradeHalted"), false)

	c.Nodeinit("upgrade", "--yes", bundleOf(t, "b"))
	labtest.Contains(t, "the same upgrade again", c.Nodeinit("upgrade", "--yes", bundleOf(t, "b")), "Every node runs b already")
	c.Off("n1")
	c.On(lab.NewAddress, "n1")
	c.WaitReady()
	expectVersions(t, c, "b", "n1")
	c.Expect("greeting", "hello")
	c.ExpectReach("probe", "probe")

	// The backup holds the order that followed it.
	backup := filepath.Join(t.TempDir(), "backup")
	encoded := sh(c, "n1", "base64 -w0 "+c.Status().Upgrade.Backup[len("n1:"):])
	c.ExecInput(lab.Client, encoded, "sh", "-c", "base64 -d >"+backup)
	c.Nodeinit("rollback", "--yes")
	c.Nodeinit("restore", "--yes", backup)
	c.Expect("greeting", "hello")
	if upgrade := c.Status().Upgrade; upgrade != nil {
		t.Errorf("restoring the backup from before the upgrade brings it back: %+v", *upgrade)
	}
	expectVersions(t, c, a, "n1")
}
