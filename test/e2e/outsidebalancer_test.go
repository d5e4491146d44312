//go:build e2e && linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestClusterWithNoVIPWorksBehindHAProxy(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("vip=", "apiNames=["+apiName+"]"))
	config, err := os.ReadFile("testdata/haproxy.cfg")
	labtest.Must(t, err)
	for _, node := range c.Nodes() {
		config = fmt.Appendf(config, "  server %s %s:6443\n", node, c.Machine(node).Address)
	}
	path := filepath.Join(c.Lab.SeedDir(), "haproxy.cfg")
	labtest.Must(t, os.WriteFile(path, config, 0o644))
	c.NameClient(apiName)
	c.Background("haproxy", "-db", "-f", path)

	// With no VIP to go by, the command finds the nodes by beacon.
	labtest.Contains(t, "the kubeconfig", c.Nodeinit("kubeconfig"), "https://"+apiName+":6443")
	labtest.Equal(t, "the server that the test uses", c.RESTConfig().Host, "https://"+apiName+":6443")
	c.Put("greeting", "hello")

	leader := c.Status().Leader
	c.Off(leader)
	c.Expect("greeting", "hello")
	c.Put("farewell", "goodbye")
	c.Expect("farewell", "goodbye")
	labtest.Equal(t, "the VIP", c.Status().VIP.Address, "")
}
