//go:build e2e && linux

package ingress

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/ingresstest"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// laptop is a Debian on the lab's Client that finds names by Avahi. Its own is nas.local.
type laptop struct{ root string }

// Without its own /run and /tmp, one test would find what another has left.
const enter = `for dir in proc dev etc/resolv.conf; do mount --rbind /$dir "$0/$dir"; done; for dir in run tmp; do mount --bind "$PWD/laptop/$dir" "$0/$dir"; done
HOME=/tmp exec chroot "$0" "$@"`

func (l laptop) command(args ...string) []string {
	return append([]string{"unshare", "--mount", "sh", "-ec", enter, l.root}, args...)
}

func openLaptop(t *testing.T, c *labtest.Cluster) laptop {
	l := laptop{ingresstest.Built(t, "laptop")}
	labtest.Must(t, os.MkdirAll(filepath.Join(c.Lab.SeedDir(), "laptop/run"), 0o755))
	c.WriteFile("laptop/tmp/avahi.conf", "[server]\nhost-name=nas\nenable-dbus=no\nuse-ipv6=no\n")
	c.Background(l.command("avahi-daemon", "--no-drop-root", "--no-chroot", "--no-rlimits", "--file=/tmp/avahi.conf")...)
	return l
}

func (l laptop) run(c *labtest.Cluster, script string) (string, error) {
	return c.TryExec(lab.Client, l.command("sh", "-ec", script)...)
}

// trust returns the cluster's root.
func (l laptop) trust(c *labtest.Cluster) (root string) {
	c.Eventually("the cluster gives its root", func() (err error) {
		root, err = c.TryNodeinit("ca")
		return err
	})
	c.WriteFile("laptop/tmp/root.crt", root+"\n")
	return root
}

// expect waits until curl, with its arguments, prints a text.
func (l laptop) expect(c *labtest.Cluster, args, want string) {
	c.Eventually("curl "+args+" gives "+want, func() error {
		said, err := l.run(c, "curl --silent --show-error --max-time 3 --cacert /tmp/root.crt "+args)
		if err != nil {
			return err
		}
		return labtest.Holds(said, want)
	})
}

// nodesWhere returns those that are on, and on which a script succeeds.
func nodesWhere(c *labtest.Cluster, script string) string {
	return strings.Join(slices.DeleteFunc(c.Nodes(), func(node string) bool {
		if !c.Machine(node).On {
			return true
		}
		_, err := c.TryExec(node, "sh", "-c", script)
		return err != nil
	}), " ")
}

func waitProxies(c *labtest.Cluster, count int) {
	c.Eventually("the proxies", func() error {
		return labtest.Same(len(strings.Fields(nodesWhere(c, "systemctl is-active nodeinit-proxy"))), count)
	})
}
