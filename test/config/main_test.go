//go:build e2e && linux

// Package config changes running clusters with the operator's commands.
package config

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The commands keep notes in the user's folders, and edit kubectl's file.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "operator-")
	if err == nil {
		err = errors.Join(os.Setenv("XDG_CONFIG_HOME", home), os.Setenv("KUBECONFIG", filepath.Join(home, "kubeconfig")))
	}
	if err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(status)
}

// operate returns all that a command says, and has it in its error too.
func operate(c *labtest.Cluster, args ...string) (string, error) {
	return c.TryExec(lab.Client, append([]string{"sh", "-c", `exec nodeinit "$@" 2>&1`, "sh"}, args...)...)
}

func mustOperate(t *testing.T, c *labtest.Cluster, args ...string) string {
	t.Helper()
	began := time.Now()
	said, err := operate(c, args...)
	labtest.Must(t, err)
	t.Logf("%s, in %.1f s:\n%s", args, time.Since(began).Seconds(), said)
	return said
}

// started changes when one of the units is restarted, or the machine.
func started(c *labtest.Cluster, node string, units ...string) string {
	return c.Exec(node, append([]string{"systemctl", "show", "-P", "InvocationID"}, units...)...)
}
