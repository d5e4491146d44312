//go:build e2e && linux

package apps

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestLoadBalancerServicesAnswerOnTheLAN(t *testing.T) {
	const first, second, third = "10.77.0.210", "10.77.0.211", "10.77.0.212"
	c := labtest.Up(t, "3", labtest.Set("loadBalancer.addresses=["+first+"-"+third+"]"))
	c.Add("2", labtest.Set("role=worker"))
	c.Kubectl("label", "node", "n1", "n2", "n3", "node.kubernetes.io/exclude-from-external-load-balancers=")
	// It answers with its node's name, and the address that the request came from.
	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: web, namespace: default}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: %s,
			env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}],
			command: [sh, -c, 'mkdir /tmp/cgi-bin; printf "#!/bin/sh\necho; echo $NODE \$REMOTE_ADDR" >/tmp/cgi-bin/index.cgi; chmod +x /tmp/cgi-bin/*; exec httpd -f -p 0.0.0.0:8080 -h /tmp']}]}}}}`, labtest.Toolbox))
	c.WaitKubectl("5", "get", "daemonset", "web", "-o", "jsonpath={.status.numberReady}")
	expose := func(name, more string) {
		c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: default},
			spec: {type: LoadBalancer, ports: [{port: 80, targetPort: 8080}], %s}}`, name, more))
	}
	expectAddress := func(name, want string) {
		c.WaitKubectl(want, "get", "service", name, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	}
	podOn := func(node string) string {
		return c.Kubectl("get", "pods", "--field-selector", "spec.nodeName="+node, "-o", "jsonpath={.items[0].metadata.name}")
	}

	// The client is a stranger that has the third address.
	c.Exec(lab.Client, "ip", "address", "add", third+"/32", "dev", "lo")
	expose("foreign", "loadBalancerClass: example.net/other")
	expose("local", "selector: {chosen: here}, externalTrafficPolicy: Local, loadBalancerIP: "+second)
	expectAddress("local", second)
	expose("web", "selector: {app: web}")
	expectAddress("web", first)
	expose("contested", "selector: {app: web}")
	expectAddress("contested", third)
	expose("late", "selector: {app: web}")
	c.WaitEvent("default", "service/late", "Every address of the pool")
	expose("greedy", "loadBalancerIP: "+first)
	c.WaitEvent("default", "service/greedy", "in use by the Service default/web")
	expectAddress("foreign", "")
	waitAnswer(c, first, "n")

	for _, node := range []string{"n4", "n5"} {
		c.Kubectl("label", "pods", "--all", "chosen-")
		c.Kubectl("label", "pod", podOn(node), "chosen=here")
		waitAnswer(c, second, node+" "+lab.ClientAddress)
		labtest.Equal(t, "the holder of a Local Service", c.HolderOf(second), node)
	}

	c.Eventually("the stranger is named", func() error {
		return labtest.Holds(c.Nodeinit("status"), third+" belongs to a Service, but a machine outside")
	})
	c.Exec(lab.Client, "ip", "address", "del", third+"/32", "dev", "lo")
	c.Kubectl("delete", "service", "contested")
	expectAddress("late", third)
	waitAnswer(c, third, "n")

	other := func(holder string) string { return c.Nodes("n1", "n2", "n3", holder)[0] }
	expectMove := func(what, to string) {
		began := time.Now()
		c.WaitExec(to, "ip -o address | grep -F "+first+"/")
		if t.Logf("%s, the address moves in %.1f s", what, time.Since(began).Seconds()); time.Since(began) > 5*time.Second {
			t.Error("that is too long")
		}
		waitAnswer(c, first, "n")
	}
	holder := c.HolderOf(first)
	c.Cut(holder)
	expectMove("with its holder unplugged", other(holder))
	c.Heal(holder)
	c.WaitReady()
	c.Exec(c.HolderOf(first), "systemctl", "restart", "nodeinit")
	c.WaitReady()
	holder = c.HolderOf(first)

	for _, loss := range []string{"the leader", "the quorum"} {
		c.Off(c.Holder())
		c.Consistently("the address stays after the loss of "+loss, 15*time.Second, func() error { return labtest.Same(c.HoldersOf(first), holder) })
		waitAnswer(c, first, "n")
	}
	c.Off(holder)
	expectMove("with its holder and the control plane off", other(holder))
	c.On(lab.SameAddress, c.Nodes()...)
	c.WaitReady()
	expectAddress("web", first)
	waitAnswer(c, first, "n")
}
