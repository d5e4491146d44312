//go:build bench && linux

package bench

import (
	"testing"

	"github.com/nodeinit/nodeinit/test/labtest"
)

// The add-ons share their program's pages with others, so their cost is their anonymous memory.
func TestAddons(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("loadBalancer={addresses: [10.77.0.210]}"))
	m := newMeter(t, c, "n1")
	cost := func(addon, program string) {
		c.WaitExec("n1", "pgrep -f '^/usr/bin/"+program+"'")
		record(t, figure{name: "addonMemory." + addon, unit: "MB"}, ours, sampled(func() process { return m.process(program) })[0].anonymous/megabyte)
	}

	c.Serve("web", "n1")
	c.Kubectl("patch", "service", "web", "-p", `{"spec": {"type": "LoadBalancer"}}`)
	c.WaitExec("n1", "ip address | grep -F 10.77.0.210")
	c.Eventually("there are metrics", func() error {
		_, err := c.TryKubectl("top", "nodes")
		return err
	})
	// Local volumes cannot be shared, so this one stays on order and its provisioner goes on running.
	c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default, annotations: {volume.kubernetes.io/selected-node: n1}},
		spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Mi}}}}`)
	c.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: default}, spec: {podSelector: {}}}`)
	cost("local-path", "local-path-provisioner")
	cost("metrics-server", "metrics-server")
	cost("network-policy", "kube-network-policies")
}
