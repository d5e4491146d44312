//go:build linux

package labtest

import (
	"os"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

// RotateCommand is `nodeinit rotate` for the client. It renews the kubeconfig that Kubectl uses, as it does a user's.
func (c *Cluster) RotateCommand(flags ...string) []string {
	c.t.Helper()
	return append([]string{"env", "KUBECONFIG=" + c.Kubeconfig(), "nodeinit", "rotate", "--yes"}, flags...)
}

// Rotate runs that to its end, and returns what it has said.
func (c *Cluster) Rotate(flags ...string) string {
	c.t.Helper()
	patient := c.With(c.t)
	patient.Timeout = max(c.Timeout, 10*time.Minute)
	said := patient.Exec(lab.Client, append([]string{"sh", "-c", `"$@" 2>&1`, "sh"}, c.RotateCommand(flags...)...)...)
	c.t.Log(said)
	return said
}

// ForgetKubeconfig has Kubectl ask for a new one.
func (c *Cluster) ForgetKubeconfig() {
	c.t.Helper()
	c.must(os.Remove(c.Kubeconfig()))
}
