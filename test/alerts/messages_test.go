//go:build e2e && linux

package alerts

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestEachCauseIsOneMessage(t *testing.T) {
	c, r := labtest.Up(t, "3", settings()), &receiver{}
	r.start(t, c)
	defer r.stop()

	labtest.Step(t, c, "a test arrives, and the URL shows nowhere", func(t *testing.T, c *labtest.Cluster) {
		said := c.Nodeinit("notify", "test")
		labtest.Contains(t, "its output", said, "has taken a test message, as json")
		r.expect(c, 0, "test Test")
		r.stop()
		_, err := c.TryNodeinit("notify", "test")
		labtest.Fails(t, "a test without a receiver", err, "connection refused")
		r.start(t, c)
		shown := c.Nodeinit("config", "show") + c.Nodeinit("seed", "check", ".")
		labtest.Contains(t, "the configuration", shown, lab.ClientAddress)
		if all := said + err.Error() + shown + c.Exec(c.Holder(), "journalctl"); strings.Contains(all, secret) {
			t.Errorf("the URL shows in:\n%s", all)
		}
		r.waitBeat(c)
	})

	labtest.Step(t, c, "a dead leader", func(t *testing.T, c *labtest.Cluster) {
		dead := c.Holder()
		c.Off(dead)
		first := r.expect(c, 0, "firing NodeSilent "+dead)[0]
		labtest.Contains(t, "the remedy", first.Remedy, "Check its power")
		labtest.Contains(t, "the consequences", fmt.Sprint(first.Consequences), "2 of 3 voters are up")
		last := r.lastBeat()
		// A new term must not tell it again.
		c.Exec(c.Holder(), "systemctl", "restart", "nodeinit")
		r.expect(c, quiet)
		labtest.Equal(t, "the last heartbeat", r.lastBeat(), last)
		c.On(lab.SameAddress, dead)
		labtest.Equal(t, "the ID", r.expect(c, 0, "resolved NodeSilent "+dead)[0].ID, first.ID)
		r.waitBeat(c)
	})

	labtest.Step(t, c, "a lost quorum", func(t *testing.T, c *labtest.Cluster) {
		survivor := c.Holder()
		dead := c.Nodes(survivor)
		c.Off(dead...)
		first := r.expect(c, 0, "firing NoQuorum")[0]
		labtest.Contains(t, "the cause", first.Cause, "it needs 2 of its 3 voters")
		c.Exec(survivor, "systemctl", "restart", "nodeinit")
		r.expect(c, quiet)
		c.On(lab.SameAddress, dead...)
		labtest.Equal(t, "the ID", r.expect(c, quiet, "resolved NoQuorum")[0].ID, first.ID)
		c.WaitReady()
	})

	labtest.Step(t, c, "a receiver that was down, through a planned reboot of the leader", func(t *testing.T, c *labtest.Cluster) {
		r.stop()
		first := c.Holder()
		cut := c.Nodes(first)[0]
		c.Cut(cut)
		c.WaitCondition(first, "NotifyFailing", "connection refused")
		c.Heal(cut)
		c.WaitReady()
		c.Nodeinit("node", "reboot", first)
		r.start(t, c)
		r.expect(c, 0, "firing NodeSilent "+cut, "resolved NodeSilent "+cut)
	})

	labtest.Step(t, c, "an upgrade", func(t *testing.T, c *labtest.Cluster) {
		c.Timeout = 15 * time.Minute
		c.Nodeinit("upgrade", "--yes", filepath.Join(labtest.Need(t, "NODEINIT_RELEASES"), "next", "dist", "nodeinit-"+runtime.GOARCH+".bundle"))
		labtest.Equal(t, "the version", c.Node(c.Holder()).Version, "next")
		r.expect(c, quiet)
		r.waitBeat(c)
	})
}
