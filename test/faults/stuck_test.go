//go:build faults && linux

package faults

import (
	"testing"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// A full disk and a VIP in use are in those stories, and too little memory and status.txt in test/qemu.
func TestAStuckMachineExplainsItself(t *testing.T) {
	c := labtest.Up(t, "2", labtest.LeaveOff(), labtest.Set("vip=10.78.0.200"))
	_, err := c.TryNodeinit("doctor")
	labtest.Fails(t, "doctor with every machine off", err, "[NoAnswer]")
	watched := c.Background("nodeinit", "status", "--watch")
	c.WaitExec(lab.Client, "grep 'answers yet' "+watched)

	routerBoots := filter(c, lab.Router, "inet", "output", "udp sport 67 drop")
	c.On(lab.SameAddress, "n1")
	c.WaitExplained("n1", "NoAddress", "no DHCP server has answered")
	routerBoots()
	c.WaitExplained("n1", "WaitingForMachines", "1 of 2 machines seen")

	other, err := seed.New(seed.Options{Cluster: "other", InitialNodes: 1})
	labtest.Must(t, err)
	noSeed := c.Add("1", labtest.NoSeed())[0]
	badYAML := c.Add("1", labtest.UserData("nodeinit:\n  cluster: home\n\ttoken: "+string(other.Config.Token)))[0]
	wrongToken := c.Add("1", labtest.Set("token="+string(other.Config.Token)))[0]
	c.WaitExplained(noSeed, "SeedMissing", "no seed")
	c.WaitExplained(badYAML, "SeedInvalid", "user-data:")
	c.WaitExplained(wrongToken, "WrongToken", "another token")
	labtest.Contains(t, "the metrics of a machine without a seed", metricsOf(c, noSeed), `nodeinit_condition{code="SeedMissing"} 1`)
	c.Off(noSeed, badYAML, wrongToken)

	c.SetSeed("n2", labtest.Set("initialNodes=3"))
	c.On(lab.SameAddress, "n2")
	c.WaitExplained("n2", "SeedsDisagree", "2 on n1 but 3 on n2")

	c.Off("n2")
	c.SetSeed("n2", labtest.Set("role=worker"))
	c.On(lab.SameAddress, "n2")
	c.WaitExplained("n1", "VIPUnusable", "10.78.0.200")

	for _, step := range []string{"no DHCP server", "1 of 2 machines", "it has no seed", "SeedsDisagree", "n2 *worker *yes"} {
		c.WaitExec(lab.Client, "grep '"+step+"' "+watched)
	}
}

func metricsOf(c *labtest.Cluster, machine string) string {
	return c.Exec(machine, "curl", "--silent", "--fail", "http://"+c.Machine(machine).Address.String()+":9748/metrics")
}
