//go:build e2e && linux

package apps

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestTopAndAutoscalingWorkOverVerifiedCertificates(t *testing.T) {
	c := labtest.Up(t, "3", labtest.Set("extraArgs={metrics-server: {metric-resolution: 12s}}"))
	// Its kubelet signs a certificate for itself.
	c.Add("1", labtest.Set("role=worker", "taints=[odd:NoSchedule]", `extraArgs={kubelet: ["tls-cert-file=", "tls-private-key-file="]}`))
	c.WaitKubectl("True", "get", "apiservice", "v1beta1.metrics.k8s.io", "-o", "jsonpath={.status.conditions[0].status}")
	labtest.Contains(t, "the API's resources", c.Kubectl("api-resources"), "PodMetrics")
	expectStopped(c, "metrics-server")
	_, err := c.TryKubectl("get", "--raw", "/apis/metrics.k8s.io/v1beta1/nodes", "--as", "stranger")
	labtest.Fails(t, "a stranger's question", err, "Forbidden")
	leader := c.Holder()
	_, err = c.TryExec(lab.Client, "curl", "-ksS", "-H", "X-Remote-Group: system:masters", "https://"+c.Machine(leader).Address.String()+":9749/apis/metrics.k8s.io/v1beta1/nodes")
	labtest.Fails(t, "a question past the API server", err, "certificate required")
	expectStopped(c, "metrics-server")

	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: busy, namespace: default}, spec: {selector: {matchLabels: {app: busy}},
		template: {metadata: {labels: {app: busy}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: %s,
			command: [sh, -c, 'while :; do :; done'], resources: {requests: {cpu: 10m}, limits: {cpu: 100m}}}]}}}}`, labtest.Toolbox))
	began := time.Now()
	labtest.Contains(t, "the first answer", c.Kubectl("top", "nodes"), "Mi")
	t.Logf("the first answer took %.0f s", time.Since(began).Seconds())
	expectMeasured := func(nodes ...string) {
		c.WaitKubectl(strings.Join(nodes, " "), "get", "nodemetrics", "-o", "jsonpath={.items[*].metadata.name}")
	}
	expectMeasured("n1", "n2", "n3")
	labtest.Contains(t, "why n4 is not measured", c.Nodeinit("logs", leader, "metrics-server"), "failed to verify certificate")

	c.Kubectl("autoscale", "deployment", "busy", "--cpu=50%", "--max=2")
	c.WaitKubectl("2", "get", "deployment", "busy", "-o", "jsonpath={.status.readyReplicas}")
	labtest.Contains(t, "the pods", c.Kubectl("top", "pods"), "busy-")
	labtest.Contains(t, "its flags", c.Exec(leader, "ps", "-ww", "-C", "metrics-server", "-o", "args="), "--metric-resolution=12s")
	expectRunning(c, leader, "metrics-server")

	c.Off(leader)
	expectMeasured(c.Nodes(leader, "n4")...)
}
