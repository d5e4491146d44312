//go:build qemu && linux

package qemu

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// A killed container leaves the page cache whole. A VM does not, and as the only voter it has the only copy.
func TestPowerCutsLoseNeitherImagesNorWrites(t *testing.T) {
	c := labtest.Up(t, "qemu", labtest.LeaveOff())
	c.SetClock("n1", time.Unix(0, 0))
	c.On(lab.SameAddress, "n1")
	c.WaitExec("n1", "journalctl -u nodeinit NODEINIT_IMAGE="+labtest.Toolbox+" | grep image=")
	c.Off("n1")

	c.On(lab.SameAddress, "n1")
	c.WaitReady()
	c.Serve("probe", "n1")
	labtest.Equal(t, "imports of the toolbox", strings.Count(c.Exec("n1", "journalctl", "-b", "-u", "nodeinit"), "image="+labtest.Toolbox), 0)

	acknowledged := make(chan string)
	go func() {
		defer close(acknowledged)
		for i := range 1000 {
			name := fmt.Sprint("write-", i)
			if _, err := c.TryKubectl("--request-timeout=10s", "create", "configmap", name); err == nil {
				acknowledged <- name
			} else if !c.Machine("n1").On {
				return
			}
		}
	}()
	var names []string
	for name := range acknowledged {
		if names = append(names, name); len(names) == 30 {
			go func() { _ = c.Lab.Off(t.Context(), "n1") }()
		}
	}

	// The clock is in 1970 again, and this machine, with the true time, must still connect.
	c.On(lab.SameAddress, "n1")
	c.WaitReady()
	stored := c.Kubectl("get", "configmaps", "-o", "name") + "\n"
	for _, name := range names {
		labtest.Contains(t, "the ConfigMaps", stored, "/"+name+"\n")
	}
	t.Logf("all %d acknowledged writes are there", len(names))
	c.ExpectReach("probe", "probe")
}
