//go:build bench && linux

package bench

import (
	"strconv"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// The add-ons share their program's pages with others, so their cost is their anonymous memory.
func TestAddons(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	c.Timeout = 5 * time.Minute
	// Policies need a feature of the image's kernel that the host's may lack.
	vm := c.Add("qemu", labtest.Set("role=worker"))[0]
	cost := func(addon, machine, unit string) {
		anonymous := sampled(func() process {
			kibibytes, err := strconv.ParseFloat(c.WaitExec(machine, "grep -Po 'RssAnon:\\s*\\K\\d+' /proc/$(systemctl show -P MainPID "+unit+")/status"), 64)
			labtest.Must(t, err)
			return process{anonymous: kibibytes * 1024}
		})[0].anonymous
		record(t, figure{name: "addonMemory." + addon, unit: "MB"}, ours, anonymous/megabyte)
	}

	c.Eventually("there are metrics", func() error {
		_, err := c.TryKubectl("top", "nodes")
		return err
	})
	c.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: {}}}`)
	cost("metrics-server", "n1", "metrics-server")
	cost("network-policy", vm, "kube-network-policies")
}
