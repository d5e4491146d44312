//go:build e2e && linux

package ui

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestItFindsMachinesThatWaitToJoin(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("initialNodes=2", "controlPlanes=1", "netboot=true"), labtest.NoWait())
	d := open(t, c)

	d.step(c, "before founding", func(_ *testing.T, c *labtest.Cluster, d dashboard) {
		stray := c.Add("1", labtest.NoSeed(), labtest.NoWait())[0]
		d.WaitText("h1", "No cluster has been founded yet")
		d.WaitText("#machines", "Waiting to join")
		d.WaitText("#problems", "1 of 2 machines seen")
		d.WaitText("#problems", c.Machine(stray).Address.String()+" (unverified) SeedMissing")
		d.inspect("waiting")
		c.Off(stray)
		c.Add("1", labtest.NoWait())
		d.WaitText("h1", allRight)
	})

	d.step(c, "the button approves one that boots from the network", func(t *testing.T, c *labtest.Cluster, d dashboard) {
		vm := c.Add("qemu:amd64:bios", labtest.Hardware(lab.Hardware{Blank: true, Netboot: "last"}), labtest.NoSeed())[0]
		d.WaitText("#newcomers", c.Machine(vm).MAC)
		d.Eval(`document.querySelector("[name=hostname]").focus()`)
		d.Type("cellar\t ")
		// The page changes around the form meanwhile.
		c.Consistently("what was typed stays", 12*time.Second, func() error { return labtest.Same(d.Eval(`document.querySelector("[name=hostname]").value`), "cellar") })
		d.inspect("newcomer")
		d.Press("Approve and install")
		d.WaitText("#job-1", "is approved for an hour")
		c.WaitStatus("it has installed and joined as a worker", func(status api.Status) error {
			node, _ := status.Node("cellar")
			return labtest.Same(node.ID != "" && !node.MayVote, true)
		})
		d.Open(d.url)
		d.WaitText("#machines", "cellar")
		labtest.Equal(t, "the console's errors", fmt.Sprint(d.Errors()), "[]")
	})
}
