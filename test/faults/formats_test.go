//go:build faults && linux

package faults

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

var newSample = flag.String("new-sample", "", "write what this release stores to testdata/stored/NAME")

// Each folder under testdata/stored is what one release left on a voter, in its
// etcd and in a backup. Samples are added, and never changed. Their tokens guard nothing.
func TestWhatEarlierReleasesStoredStillOpens(t *testing.T) {
	if *newSample != "" {
		t.Run("write", func(t *testing.T) { writeSample(t, filepath.Join("testdata/stored", *newSample)) })
	}
	samples, err := filepath.Glob("testdata/stored/*")
	if err != nil || len(samples) == 0 {
		t.Fatalf("there are no samples (%v)", err)
	}
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) { openSample(t, sample) })
	}
}

func openSample(t *testing.T, original string) {
	// The commands leave a note beside the seed.
	sample := t.TempDir()
	labtest.Must(t, os.CopyFS(sample, os.DirFS(original)))
	files, err := os.ReadFile(filepath.Join(sample, "nodeinit.tar.gz"))
	labtest.Must(t, err)
	c := labtest.Up(t, "1", labtest.LeaveOff())
	c.SetSeed("n1", labtest.NoSeed())
	c.On(lab.SameAddress, "n1")
	c.WaitExec("n1", "systemctl is-active nodeinit && systemctl stop nodeinit")
	c.ExecInput("n1", string(files), "tar", "-xz", "-C", "/var/lib/nodeinit")
	c.Exec("n1", "systemctl", "start", "nodeinit")

	// The kubeconfig is the sample's too.
	kubectl := "kubectl --request-timeout=5s --kubeconfig " + filepath.Join(sample, "kubeconfig")
	expect := func(greeting string) {
		t.Helper()
		c.WaitExec(lab.Client, "nodeinit status --seed "+sample+" | grep -E '^n1 +control-plane +yes'")
		c.WaitExec(lab.Client, kubectl+" get configmap greeting -o jsonpath={.data.value} | grep -x "+greeting)
		labtest.Equal(t, "the Secret", sh(c, lab.Client, kubectl+" get secret kept -o jsonpath={.data.key} | base64 -d"), "value")
	}
	expect("on-the-disk")
	c.Nodeinit("restore", "--seed", sample, "--yes", filepath.Join(sample, "backup"))
	expect("in-the-backup")
}

func writeSample(t *testing.T, dir string) {
	labtest.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	labtest.Must(t, os.Mkdir(dir, 0o755))
	dir, err := filepath.Abs(dir)
	labtest.Must(t, err)
	c := labtest.Up(t, "1", labtest.Set("apiNames=[k8s.example.net]", "zone=attic"))
	c.Add("2", labtest.Set("role=worker"))
	c.Nodeinit("node", "remove", "n3", "--yes")
	putSecret(c)
	c.Put("greeting", "in-the-backup")
	c.Nodeinit("backup", "-o", filepath.Join(dir, "backup"))
	c.Put("greeting", "on-the-disk")
	c.Nodeinit("kubeconfig", "-o", filepath.Join(dir, "kubeconfig"))
	c.Exec(lab.Client, "cp", "user-data", dir)

	c.WaitExec("n1", "ls /var/lib/nodeinit/backups/*.backup")
	c.Exec("n1", "systemctl", "stop", "nodeinit", "nodeinit-etcd")
	archive, err := os.Create(filepath.Join(dir, "nodeinit.tar.gz"))
	labtest.Must(t, err)
	defer archive.Close()
	status, err := c.Lab.Exec(t.Context(), "n1", lab.Command{Args: []string{"tar", "-czS", "-C", "/var/lib/nodeinit", "."}, Stdout: archive})
	labtest.Must(t, err)
	labtest.Equal(t, "tar's exit status", status, 0)
}
