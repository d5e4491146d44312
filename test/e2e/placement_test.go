//go:build e2e && linux

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	requiredValues = "jsonpath={.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[*].matchExpressions[*].values[*]}"
	optOut         = "nodeinit.internal/platform-affinity=disabled"
)

func checkUnrunnablePod(t *testing.T, c *labtest.Cluster) {
	c.Kubectl("run", "stranded", "--image", mirrored+"pi:1")
	c.Eventually("the pod has an event", func() error {
		return labtest.Holds(c.Kubectl("events", "--for", "pod/stranded"),
			"No node can run this pod's images: "+mirrored+"pi:1 is for linux/arm64, and the nodes in question are linux/amd64")
	})
	labtest.Equal(t, "its phase and node", c.Kubectl("get", "pod", "stranded", "-o", "jsonpath={.status.phase}{.spec.nodeName}"), "Pending")
}

// addNodeObjects adds Nodes with no machine behind them. They are large and empty, so the scheduler likes them best.
func addNodeObjects(c *labtest.Cluster) {
	for name, labels := range map[string][2]string{"pi4": {"linux", "arm64"}, "pi2": {"linux", "arm"}, "win": {"windows", "amd64"}} {
		c.ExecInput(lab.Client, fmt.Sprintf(`{apiVersion: v1, kind: Node,
			metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, kubernetes.io/os: %[2]s, kubernetes.io/arch: %[3]s}},
			status: {capacity: {cpu: 64, memory: 256Gi, pods: 110}, conditions: [{type: Ready, status: "True", lastHeartbeatTime: %[4]q}]}}`,
			name, labels[0], labels[1], time.Now().UTC().Format(time.RFC3339)), "kubectl", "--kubeconfig", c.Kubeconfig(), "create", "-f", "-")
	}
}

// workload tolerates every taint, so that only its images keep it off a Node whose kubelet never reports.
func workload(kind, name, spec, labels, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %[2]s, namespace: default}, spec: {%[3]s selector: {matchLabels: {app: %[2]s}},
		template: {metadata: {labels: {app: %[2]s, %[4]s}}, spec: {terminationGracePeriodSeconds: 0, tolerations: [{operator: Exists}],
		imagePullSecrets: [{name: login}], containers: [{name: main, image: %[5]q}]}}}}`, kind, name, spec, labels, image)
}

// nodesOf waits until an app's pods are all scheduled, and counts them by node.
func nodesOf(c *labtest.Cluster, app string, pods int) map[string]int {
	var names []string
	c.Eventually(app+" is scheduled", func() error {
		names = strings.Fields(c.Kubectl("get", "pods", "-l", "app="+app, "-o", "jsonpath={.items[*].spec.nodeName}"))
		return labtest.Same(len(names), pods)
	})
	counts := map[string]int{}
	for _, name := range names {
		counts[name]++
	}
	return counts
}

func checkReplicas(t *testing.T, c *labtest.Cluster) {
	c.WaitKubectl("pi4", "get", "pod", "stranded", "-o", "jsonpath={.spec.nodeName}")

	c.Apply(workload("Deployment", "placed", "replicas: 20,", "", private+"pc:1"))
	if nodes := nodesOf(c, "placed", 20); nodes["n1"]+nodes["n2"] != 20 {
		t.Errorf("the replicas went to %v", nodes)
	}
	c.WaitKubectl("20", "get", "deployment", "placed", "-o", "jsonpath={.status.readyReplicas}")

	c.Apply(workload("Deployment", "unplaced", "replicas: 5,", strings.Replace(optOut, "=", ": ", 1), private+"pc:1"))
	if nodes := nodesOf(c, "unplaced", 5); nodes["pi4"] == 0 || nodes["pi2"] == 0 || nodes["win"] == 0 {
		t.Errorf("replicas that opt out went to %v, so the other nodes were no temptation", nodes)
	}
}

// Its image comes by the kubelet's own pull, through the mirror.
func checkDaemonSet(t *testing.T, c *labtest.Cluster) {
	const counts = "jsonpath={.status.desiredNumberScheduled} {.status.numberReady}"
	c.Apply(strings.Replace(workload("DaemonSet", "agent", "updateStrategy: {type: OnDelete},", "", mirrored+"pc:1"), "{name: login}", "", 1))
	c.WaitKubectl("2 2", "get", "daemonset", "agent", "-o", counts)
	c.Kubectl("set", "image", "daemonset/agent", "main="+mirrored+"all:1")
	labtest.Equal(t, "its nodes", fmt.Sprint(nodesOf(c, "agent", 4)), "map[n1:1 n2:1 pi2:1 pi4:1]")
	c.Kubectl("rollout", "undo", "daemonset/agent")
	c.WaitKubectl("2 2", "get", "daemonset", "agent", "-o", counts)
}

func checkUnchangedPods(t *testing.T, c *labtest.Cluster) {
	affinity := func(namespace, image string) string {
		return c.Kubectl("run", "probe", "--namespace", namespace, "--image", image, "--dry-run=server", "-o", requiredValues)
	}
	labtest.Equal(t, "an ordinary pod", affinity("default", mirrored+"pi:1"), "linux arm64")
	labtest.Equal(t, "one whose image does not exist", affinity("default", mirrored+"unknown:1"), "")

	c.Kubectl("label", "namespace", "kube-public", optOut)
	c.WaitKubectl("", "run", "probe", "--namespace", "kube-public", "--image", mirrored+"pi:1", "--dry-run=server", "-o", requiredValues)

	c.ExecInput("n1", "table inet hang { chain output { type filter hook output priority 0; tcp dport 5000 drop; }; }\n", "nft", "-f", "-")
	began := time.Now()
	labtest.Equal(t, "one whose registry hangs", affinity("default", mirrored+"slow:1"), "")
	if took := time.Since(began); took < 3*time.Second || took > 10*time.Second {
		t.Errorf("its admission took %s", took)
	}
	labtest.Equal(t, "one that nodes hold meanwhile", affinity("default", mirrored+"seeded:1"), "linux amd64 arm arm64")
}
