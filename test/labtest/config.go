//go:build linux

package labtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
)

// WriteSeed puts a seed for the lab's cluster into a folder on the client. It has the lab's VIP
// unless the lines of its block name another, and then cloud-init's lines.
func (c *Cluster) WriteSeed(folder, block string, cloudInit ...string) {
	c.t.Helper()
	own, err := c.Lab.Config()
	c.must(err)
	if !strings.Contains(block, "vip:") {
		block += "\nvip: " + lab.VIP
	}
	block = fmt.Sprintf("cluster: %s\ntoken: %s\n%s", own.Cluster, string(own.Token), block)
	text := "nodeinit:\n  " + strings.ReplaceAll(block, "\n", "\n  ") + "\n" + strings.Join(cloudInit, "\n") + "\n"
	c.WriteFile(folder+"/user-data", text)
}

// WriteFile writes a file on the client, by a path in the lab's seed folder.
func (c *Cluster) WriteFile(path, text string) {
	c.t.Helper()
	path = filepath.Join(c.Lab.SeedDir(), path)
	c.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

// WaitCurrent waits until no rollout is under way, and no node is behind.
func (c *Cluster) WaitCurrent() api.Status {
	c.t.Helper()
	return c.WaitStatus("every node has its configuration", func(status api.Status) error {
		if status.Config == nil || status.Config.Waiting != "" || slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.Behind }) {
			return fmt.Errorf("it is at %+v, with %+v", status.Config, status.Nodes)
		}
		return nil
	})
}
