//go:build faults && linux

package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestVotersFollowTheNumberOfMachinesAndTheirZones(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("zone=attic"))
	for machines, want := range []int{1, 1, 3, 3} {
		if machines > 0 {
			c.Add("1")
		}
		// The planner looks every two seconds.
		c.Consistently(fmt.Sprintf("%d machines have %d voters", machines+1, want), 4*time.Second, func() error {
			if voters := labtest.Voters(c.Status()); len(voters) != want {
				return fmt.Errorf("they are %v", voters)
			}
			return nil
		})
	}

	cellar := c.Add("1", labtest.Set("zone=cellar"))[0]
	c.WaitStatus("the second zone has one of three voters", func(status api.Status) error {
		if voters := labtest.Voters(status); len(voters) != 3 || !slices.Contains(voters, cellar) {
			return fmt.Errorf("they are %v", voters)
		}
		return nil
	})

	c.Off("n4")
	c.SetSeed("n4", labtest.Set("controlPlanes=5"))
	c.On(lab.SameAddress, "n4")
	c.WaitVoters(c.Nodes()...)
	c.WaitReady()
}
