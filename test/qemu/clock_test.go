//go:build qemu && linux

package qemu

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestNodeWithAWrongClockTakesTheClustersTime(t *testing.T) {
	c := labtest.Up(t, "1")
	vm := c.Add("qemu", labtest.LeaveOff())[0]
	c.SetClock(vm, time.Now().AddDate(10, 0, 0))
	c.On(lab.SameAddress, vm)
	c.WaitReady()
	labtest.Contains(t, "the journal", c.Exec(vm, "journalctl", "-u", "nodeinit"), "set the clock from the cluster")
	c.Eventually("the VM has the true time", func() error {
		seconds, err := strconv.ParseInt(c.Exec(vm, "date", "+%s"), 10, 64)
		if off := time.Since(time.Unix(seconds, 0)); err == nil && off.Abs() > 20*time.Second {
			err = fmt.Errorf("it is off by %s", off)
		}
		return err
	})
	c.Serve("probe", vm)
	labtest.Equal(t, "its pod's log", c.Kubectl("logs", "probe"), "probe started")
}
