//go:build faults && linux

package faults

import (
	"archive/zip"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestDiagnosisWorksWhileEtcdAndKubernetesAreDown(t *testing.T) {
	const password = "correct-horse"
	c := labtest.Up(t, "3", labtest.Set("registries={example.test: {username: me, password: "+password+"}}"))
	config, err := c.Lab.Config()
	labtest.Must(t, err)
	c.Eventually("doctor is content", func() error {
		_, err := c.TryNodeinit("doctor")
		return err
	})
	for _, want := range []string{"nodeinit_ready 1", "nodeinit_leader 1", "nodeinit_vip_held 1", "nodeinit_cluster_voters 3", "process_resident_memory_bytes"} {
		labtest.Contains(t, "the leader's metrics", metricsOf(c, c.Holder()), want)
	}
	labtest.Contains(t, "a seed made after the founding", sh(c, lab.Client, "nodeinit seed build -o more 2>&1"), "has been founded")
	labtest.Contains(t, "that seed", c.Nodeinit("seed", "check", "more"), "this seed only joins")

	c.Nodeinit("init", "--cluster", config.Cluster, "--nodes", "1", "-o", "mistaken")
	_, err = c.TryNodeinit("doctor", "--seed", "mistaken")
	labtest.Fails(t, "doctor with another token", err, "another token than this seed's")

	c.Off("n2", "n3")
	c.WaitExplained("n1", "NoQuorum", "")
	_, err = c.TryNodeinit("doctor")
	labtest.Fails(t, "doctor", err, "n2 at "+c.Machine("n2").Address.String()+": the node does not answer")
	labtest.Contains(t, "the journal's fields", sh(c, "n1", "journalctl -o cat -p warning NODEINIT_CODE=NoQuorum"), "remedy=")

	t.Log("some other program leaks secrets into the journal")
	followed := c.Background("nodeinit", "logs", "n1", "--follow", "--lines", "1")
	c.WaitExec(lab.Client, "test -s "+followed)
	c.ExecInput("n1", "leak "+string(config.Token)+" and "+password, "systemd-cat")
	c.WaitExec(lab.Client, `grep -F 'leak ni1-[redacted] and [redacted]' `+followed)

	labtest.Contains(t, "the daemon's log", c.Nodeinit("logs", "n1", "nodeinit"), "code=NoQuorum")
	labtest.Contains(t, "etcd's log", c.Nodeinit("logs", c.Machine("n1").Address.String(), "etcd"), "nodeinit-etcd.service")
	labtest.Equal(t, "the lines", strings.Count(c.Nodeinit("logs", "n1", "kubelet", "-n", "3"), "\n")+1, 3)
	for want, args := range map[string][]string{
		"no such unit":      {"logs", "n1", "kublet"},
		"has no such unit":  {"logs", "n1", "--", "--directory=/var"},
		"one of n1, n2, n3": {"logs", "n9"},
	} {
		_, err := c.TryNodeinit(args...)
		labtest.Fails(t, strings.Join(args, " "), err, want)
	}
	c.Nodeinit("seed", "build", "--worker", "-o", "workers")
	_, err = c.TryNodeinit("logs", "n1", "--seed", "workers")
	labtest.Fails(t, "logs with a worker seed", err, "token")

	path := filepath.Join(t.TempDir(), "support.zip")
	c.Nodeinit("support", "-o", path)
	bundle := unzip(t, path)
	for _, want := range []string{`"NodeSilent"`, "leak ni1-[redacted]", "MemTotal", "kubelet.service", "incomplete: "} {
		labtest.Contains(t, "the bundle", bundle, want)
	}
	if strings.Contains(bundle, string(config.Token)[4:30]) || strings.Contains(bundle, password) || strings.Contains(bundle, "PRIVATE KEY") {
		t.Error("the bundle holds a secret")
	}
}

func unzip(t *testing.T, path string) string {
	archive, err := zip.OpenReader(path)
	labtest.Must(t, err)
	defer func() { _ = archive.Close() }()
	var all strings.Builder
	for _, file := range archive.File {
		content, err := file.Open()
		labtest.Must(t, err)
		_, err = io.Copy(&all, content)
		labtest.Must(t, err)
	}
	return all.String()
}
