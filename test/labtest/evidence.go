//go:build linux

package labtest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

// evidenceTimeout fits inside the reserve, with time left to take the lab down.
const evidenceTimeout = 30 * time.Second

// saveEvidence keeps what a reader needs once the lab is gone. Where something
// cannot be had, its file says why.
func (c *Cluster) saveEvidence() {
	parent := os.Getenv("NODEINIT_TEST_ARTIFACTS")
	if parent != "" {
		_ = os.MkdirAll(parent, 0o755)
	}
	dir, err := os.MkdirTemp(parent, "nodeinit-"+strings.ReplaceAll(c.t.Name(), "/", "-")+"-")
	if err != nil {
		c.t.Errorf("saving the evidence: %v", err)
		return
	}
	save := func(name, content string, err error) {
		if err != nil {
			content += fmt.Sprintf("\nincomplete: %v", err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content+"\n"), 0o644); err != nil {
			c.t.Errorf("saving the evidence: %v", err)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), evidenceTimeout)
	defer cancel()
	machines, err := c.Lab.Machines()
	encoded, _ := json.MarshalIndent(machines, "", "  ")
	save("machines.json", string(encoded), err)

	var group sync.WaitGroup
	group.Go(func() {
		objects, err := c.kubectl(ctx, "", "--request-timeout=3s", "get", "nodes,pods,services,events", "--all-namespaces", "--output=wide")
		save("kubernetes.txt", objects, err)
	})
	for _, m := range machines {
		group.Go(func() {
			console, err := os.ReadFile(m.Console)
			save(m.Name+".console", string(console), err)
			journal, err := c.journal(ctx, m)
			save(m.Name+".journal", journal, err)
		})
		if m.On {
			group.Go(func() {
				status, err := c.Lab.StatusFrom(ctx, m.Name)
				encoded, _ := json.MarshalIndent(status, "", "  ")
				save(m.Name+".status.json", string(encoded), err)
			})
		}
	}
	group.Wait()
	c.t.Logf("every node's status, console and journal are in %s", dir)
}

// journal also reads that of a container that is off, by booting it with no
// cable. That comes too late to disturb the test.
func (c *Cluster) journal(ctx context.Context, m lab.MachineStatus) (string, error) {
	if _, err := os.Stat(m.Console); err == nil && !m.On && m.Kind == lab.Container && os.Getenv("NODEINIT_LAB_KEEP") == "" {
		if err := c.Lab.Cut(ctx, m.Name); err != nil {
			return "", err
		}
		if err := c.Lab.On(ctx, lab.SameAddress, m.Name); err != nil {
			return "", err
		}
	}
	return c.run(ctx, m.Name, "", []string{"journalctl", "--merge", "--no-pager", "--output=short-precise"})
}
