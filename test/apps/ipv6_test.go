//go:build e2e && linux

package apps

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestPodsServicesAndTheVIPHaveIPv6(t *testing.T) {
	const client, vip, balanced = "fd77::2", "fd77::50", "fd77::60"
	c := labtest.Up(t, "3", labtest.NoWait(), dualStack, labtest.Set("vip="+vip, "loadBalancer.addresses=[10.77.0.210, "+balanced+"]"))
	// The cluster forms before any router has told it of an IPv6 network.
	c.WaitVoters("n1", "n2", "n3")
	for _, node := range c.Nodes() {
		c.Eventually(node+" is Ready", func() error { return labtest.Same(c.Node(node).Ready, true) })
	}
	c.Exec(lab.Client, "ip", "address", "add", client+"/64", "dev", "eth0", "nodad")
	c.Background("dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file", "--port=0", "--leasefile-ro", "--dhcp-range=fd77::,ra-only", "--ra-param=eth0,4,0")
	c.WaitReady()
	labtest.Contains(t, "the kubeconfig's server", c.Kubectl("config", "view"), "https://["+vip+"]:6443")

	// This one is behind a router that knows no IPv6.
	c.Add("1", labtest.Site(lab.Routed), labtest.Set("role=worker", "peers=["+c.Machine("n1").Address.String()+"]"))
	for pod, node := range map[string]string{"near": "n1", "next": "n2", "far": "n4"} {
		c.Serve(pod, node)
	}
	for _, pod := range []string{"next", "far"} {
		labtest.Contains(t, "its address", ipv6Of(c, pod), "[fd00:244:")
		waitFetch(c, "near", "http://"+ipv6Of(c, pod)+":8080", pod)
	}
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: six, namespace: default}, spec: {ipFamilies: [IPv6], selector: {app: far}, ports: [{port: 80, targetPort: 8080}]}}`)
	waitFetch(c, "near", "http://six.default.svc", "far")
	c.WaitExec("n3", "curl -sfm 2 http://["+c.Kubectl("get", "service", "six", "-o", "jsonpath={.spec.clusterIP}")+"] | grep far")

	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: both, namespace: default}, spec: {type: LoadBalancer, ipFamilyPolicy: RequireDualStack,
		selector: {app: far}, ports: [{port: 80, targetPort: 8080}]}}`)
	c.WaitKubectl("10.77.0.210 "+balanced, "get", "service", "both", "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")
	waitAnswer(c, "10.77.0.210", "far")
	waitAnswer(c, balanced, "far")
	waitFetch(c, "near", "http://["+balanced+"]", "far")

	c.Put("kept", "yes")
	for _, address := range []string{vip, balanced} {
		holder, began := c.HolderOf(address), time.Now()
		c.Off(holder)
		c.Eventually(address+" answers", func() error {
			_, err := c.TryExec(lab.Client, "curl", "-ksm", "0.5", map[string]string{vip: "https://[" + vip + "]:6443", balanced: "http://[" + balanced + "]"}[address])
			return err
		})
		if t.Logf("%s moves in %.1f s", address, time.Since(began).Seconds()); time.Since(began) > 5*time.Second {
			t.Error("that is too long")
		}
		c.Expect("kept", "yes")
		c.On(lab.SameAddress, holder)
		c.WaitReady()
		c.HolderOf(address)
	}
}
