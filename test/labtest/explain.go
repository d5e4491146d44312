//go:build linux

package labtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
)

// WaitExplained waits until a machine gives a cause that holds the text, and a remedy, both on its console and in `nodeinit doctor`.
func (c *Cluster) WaitExplained(machine, code, text string) {
	c.t.Helper()
	m := c.Machine(machine)
	notice := regexp.MustCompile(`name: .+\naddress: .+\nphase: .+\n(?:\n.+\n  .+\n)*\n` + code + `: .*` + regexp.QuoteMeta(text) + `.*\n  \S`)
	c.Eventually(fmt.Sprintf("the console of %s shows %s: %s", machine, code, text), func() error {
		console, err := os.ReadFile(m.Console)
		if err == nil && !notice.MatchString(strings.ReplaceAll(string(console), "\r", "")) {
			err = errors.New("it does not")
		}
		return err
	})
	c.Eventually(fmt.Sprintf("doctor finds %s on %s: %s", code, machine, text), func() error {
		output, err := c.TryNodeinit("doctor", "--json")
		if exit, failed := errors.AsType[*ExitError](err); !failed || exit.Status != 1 {
			return errors.Join(errors.New("its exit status is not 1"), err)
		}
		var report struct {
			Findings []struct {
				api.Condition
				Address string
			}
		}
		if err := json.Unmarshal([]byte(output), &report); err != nil {
			return err
		}
		for _, f := range report.Findings {
			if isAt(m, f.Address) && f.Code == code && strings.Contains(f.Cause, text) && f.Remedy != "" {
				return nil
			}
		}
		return fmt.Errorf("it says %s", output)
	})
}

// isAt also knows a machine by its link-local address, which ends like its MAC.
func isAt(m lab.MachineStatus, address string) bool {
	parsed, _ := netip.ParseAddr(address)
	mac, _ := net.ParseMAC(m.MAC)
	return parsed == m.Address || parsed.Is6() && string(parsed.AsSlice()[13:]) == string(mac[3:])
}
