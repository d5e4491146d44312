//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// pastAMove is longer than the leader waits before it moves a pod.
const pastAMove = 25 * time.Second

// workload serves HTTP. Its pod's spec takes further keys.
func workload(kind, app, image, more string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %[3]q, command: [sh, -c, "echo %[2]s >/dev/shm/index.html; exec httpd -f -p 8080 -h /dev/shm"]}]
      %[4]s
`, kind, app, image, more)
}

const readiness = `jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}`

func allReady(pods int) string { return strings.TrimSpace(strings.Repeat("True ", pods)) }

// runOn starts pods on one node without tying them to it.
func runOn(c *labtest.Cluster, node string, pods int, manifest string) {
	c.Kubectl(append([]string{"cordon"}, c.Nodes(node)...)...)
	c.Apply(manifest)
	c.WaitKubectl(allReady(pods), "get", "pods", "--field-selector", "spec.nodeName="+node, "-o", readiness)
	c.Kubectl(append([]string{"uncordon"}, c.Nodes(node)...)...)
}

func TestPodsLeaveADeadMachineAndNoOther(t *testing.T) {
	const registry, imported = "private.example.net", "offline.example.net/app:1"
	var c *labtest.Cluster
	server := registrytest.Prepare(t, lab.ClientAddress+":5000", func(ctx context.Context, network, address string) (net.Conn, error) {
		return c.Lab.DialContext(ctx, network, address)
	}, registry)
	c = labtest.Up(t, "3", labtest.Set(fmt.Sprintf(`registries={"%s:5000": {ca: %q}}`, registry, server.CA)))
	c.NameClient(registry)
	c.Background(server.Command...)
	busybox := c.Busybox("n1")
	image := registrytest.Image(t, "linux/amd64", busybox)
	// The kubelet would ask for the private image's login wherever it meets the same content.
	c.Push(server, "app:1", registrytest.Image(t, "linux/amd64", busybox, registrytest.Layer(t, "private", nil)))
	c.Kubectl("create", "secret", "docker-registry", "login", "--docker-server", registry+":5000", "--docker-username", server.Username, "--docker-password", server.Password)
	labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "app.tar"), name.MustParseReference(imported), image))
	c.Nodeinit("image", "import", "app.tar")
	worker := c.Add("1", labtest.Set("role=worker"))[0]

	runOn(c, worker, 1, workload("Deployment", "first", labtest.Toolbox, ""))
	c.Kubectl("expose", "deployment", "first", "--port", "80", "--target-port", "8080")
	checkThatNothingMoves(t, c, worker)

	dead := c.Holder()
	runOn(c, dead, 7, workload("Deployment", "web", labtest.Toolbox, "")+
		workload("Deployment", "private", registry+":5000/app:1", "imagePullSecrets: [{name: login}]")+
		workload("Deployment", "imported", imported, "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: ["+dead+", "+worker+"]}]}]}}}")+
		workload("Deployment", "patient", labtest.Toolbox, "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]")+
		workload("Deployment", "writer", labtest.Toolbox, "volumes: [{name: data, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}}}]")+
		workload("Deployment", "tied", labtest.Toolbox, "nodeSelector: {kubernetes.io/hostname: "+dead+"}")+
		workload("StatefulSet", "database", labtest.Toolbox, ""))
	c.Kubectl("run", "bare", "--image", labtest.Toolbox, "--overrides", `{"spec": {"nodeName": "`+dead+`"}}`, "--", "sleep", "1000")
	c.WaitPod("bare")
	c.Kubectl("expose", "deployment", "web", "--port", "80", "--target-port", "8080")
	address := c.Kubectl("get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	c.Off(dead)
	off := time.Now()
	c.WaitKubectl("web", "exec", "deploy/first", "--", "timeout", "1", "wget", "-qO-", "http://"+address)
	t.Logf("the Service answers again after %.0f s", time.Since(off).Seconds())
	c.WaitKubectl("True", "get", "pods", "-l", "app=imported", "--field-selector", "spec.nodeName="+worker, "-o", readiness)
	t.Logf("the imported image runs on the node that joined after the import, after %.0f s", time.Since(off).Seconds())
	c.WaitKubectl("private", "exec", "deploy/private", "--", "cat", "/dev/shm/index.html")
	for _, why := range []string{"its toleration", "its volume data", "no other node", "not a Deployment's"} {
		c.Eventually("an event says why a pod stays", func() error {
			return labtest.Holds(c.Kubectl("get", "events", "--field-selector", "reason=NotMoved"), why)
		})
	}
	ending := strings.Fields(c.Kubectl("get", "pods", "-o", "jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.labels.app}"))
	labtest.Equal(t, "the pods that moved", fmt.Sprint(slices.Sorted(slices.Values(ending))), "[imported private web]")

	c.On(lab.SameAddress, dead)
	c.WaitKubectl(allReady(9), "get", "pods", "-o", readiness)
	c.WaitKubectl("", "get", "node", dead, "-o", "jsonpath={.spec.taints}")
}

// checkThatNothingMoves takes the worker away in each way that is no death. It runs the Deployment "first".
func checkThatNothingMoves(t *testing.T, c *labtest.Cluster, worker string) {
	pods := []string{"get", "pods", "-o", "jsonpath={.items[*].metadata.name}"}
	reason := []string{"get", "node", worker, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].reason}`}
	endpoint := []string{"get", "endpointslices", "-l", "kubernetes.io/service-name=first", "-o", "jsonpath={.items[*].endpoints[*].conditions.ready}"}
	pod := c.Kubectl(pods...)
	stays := func(when string) {
		c.Consistently("the pod stays "+when, pastAMove, func() error { return labtest.Same(c.Kubectl(pods...), pod) })
	}
	serves := func() {
		c.WaitReady()
		c.WaitKubectl("KubeletReady", reason...)
		c.WaitKubectl("true", endpoint...)
	}
	serves()

	c.Cut(worker)
	c.WaitKubectl("false", endpoint...)
	c.Heal(worker)
	labtest.Contains(t, "who noticed", c.Exec(c.Holder(), "journalctl", "-u", "nodeinit"), "a machine is gone")
	serves()

	c.Exec(worker, "systemctl", "stop", "nodeinit")
	stays("after a hiccup, and while its daemon is stopped")
	labtest.Equal(t, "the node without its daemon", c.Kubectl(reason...), "KubeletReady")
	c.Exec(worker, "systemctl", "start", "nodeinit")
	serves()

	c.Nodeinit("node", "shutdown", worker, "--no-drain", "--yes")
	c.WaitOff(worker)
	stays("through a planned shutdown")
	c.On(lab.SameAddress, worker)
	serves()

	c.Off(c.Nodes()...)
	c.On(lab.SameAddress, c.Nodes(worker)...)
	c.WaitKubectl(pod, pods...)
	stays("while its machine is late from a power cut")
	c.On(lab.SameAddress, worker)
	serves()
}
