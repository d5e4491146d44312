//go:build linux

package labtest

import (
	"errors"
	"slices"
	"strings"
)

// WaitControlPlane waits until pods are sent to the API servers of exactly these voters, and each controller runs on just one of them, which its label names.
func (c *Cluster) WaitControlPlane(voters ...string) {
	c.t.Helper()
	var addresses []string
	for _, voter := range voters {
		addresses = append(addresses, c.Machine(voter).Address.String())
	}
	slices.Sort(addresses)
	c.WaitKubectl(strings.Join(addresses, " "), "get", "endpointslice", "kubernetes", "-o", "jsonpath={.endpoints[*].addresses[*]}")
	for _, unit := range []string{"kube-controller-manager", "kube-scheduler"} {
		c.Eventually(unit+" runs on one voter", func() error {
			running := slices.DeleteFunc(slices.Clone(voters), func(voter string) bool {
				_, err := c.TryExec(voter, "systemctl", "is-active", unit)
				return err != nil
			})
			names, err := c.TryKubectl("get", "nodes", "-l", "runs.nodeinit.internal/"+unit, "-o", "jsonpath={.items[*].metadata.name}")
			return errors.Join(err, Same(len(running), 1), Same(names, strings.Join(running, " ")))
		})
	}
}
