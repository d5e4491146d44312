//go:build upgrade && linux

// Package upgrade moves real clusters between the releases that releases.sh builds.
package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func built(t *testing.T, release, extension string) string {
	return filepath.Join(labtest.Need(t, "NODEINIT_RELEASES"), release, "dist", "nodeinit-"+runtime.GOARCH+extension)
}

func bundleOf(t *testing.T, release string) string { return built(t, release, ".bundle") }

func sh(c *labtest.Cluster, node, script string) string { return c.Exec(node, "sh", "-ec", script) }

// expectVersions checks what each node's root file system says that it is.
func expectVersions(t *testing.T, c *labtest.Cluster, want string, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		labtest.Equal(t, node+"'s system", sh(c, node, `. /etc/os-release; echo "$IMAGE_VERSION"`), want)
	}
}

func waitUpgrade(c *labtest.Cluster, what string, check func(api.Upgrade) bool) api.Upgrade {
	return *c.WaitStatus(what, func(status api.Status) error {
		if status.Upgrade == nil {
			return errors.New("there is no upgrade")
		}
		if !check(*status.Upgrade) {
			return fmt.Errorf("it is %+v", *status.Upgrade)
		}
		return nil
	}).Upgrade
}

// waitStep waits until a node is at a step, and returns its name. The empty name is any.
func waitStep(c *labtest.Cluster, name, step string, percent int) (found string) {
	waitUpgrade(c, cmp.Or(name, "a node")+" is at the step "+step, func(u api.Upgrade) bool {
		return slices.ContainsFunc(u.Nodes, func(n api.NodeUpgrade) bool {
			found = n.Name
			return (name == "" || n.Name == name) && n.Step == step && n.Percent >= percent
		})
	})
	return found
}

func waitEnd(c *labtest.Cluster) api.Upgrade {
	return waitUpgrade(c, "the rollout is over", func(u api.Upgrade) bool { return u.State != api.UpgradeRunning })
}

func waitUncordoned(c *labtest.Cluster) {
	c.WaitKubectl("", "get", "nodes", "-o", "jsonpath={.items[*].spec.unschedulable}")
}

func identities(c *labtest.Cluster) string {
	status := c.Status()
	text := status.ClusterID
	for _, node := range status.Nodes {
		text += fmt.Sprintf(" %s=%s,%t,%s", node.Name, node.ID, node.Voter, sh(c, node.Name, "cat /etc/machine-id /var/lib/nodeinit/seed.json | sha256sum"))
	}
	return text
}
