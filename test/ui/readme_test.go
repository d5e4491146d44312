//go:build e2e && linux

package ui

import (
	"cmp"
	"path/filepath"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// TestScreenshot makes the README's picture: four machines, of which one has lost its power.
func TestScreenshot(t *testing.T) {
	c := labtest.Up(t, "4", labtest.Set("cluster=home"), labtest.Memory(2<<30))
	d := open(t, c)
	voters := labtest.Voters(c.Status())
	deploy(c, voters[0])
	d.WaitText("h1", allRight)
	c.Timeout = 10 * time.Minute
	c.Eventually("the plots have something to show", func() error {
		return labtest.Holds(d.Eval(`document.querySelector(".curve").ariaLabel`), "in 3 minutes")
	})
	c.Off(c.Nodes(voters...)...)
	d.WaitText("#problems li", "no machine is left to replace")
	d.Look("light", 1100)
	d.Screenshot(filepath.Join(cmp.Or(*screenshots, t.TempDir()), "dashboard.png"))
}
