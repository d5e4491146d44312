//go:build linux

package labtest

import (
	"fmt"
	"strings"
)

// Toolbox is the image that every node has.
const Toolbox = "nodeinit.internal/toolbox:stable"

// Serve runs a pod on a node that answers HTTP with its own name, behind a
// Service of that name, and returns once it is ready.
func (c *Cluster) Serve(name, node string) {
	c.t.Helper()
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: default}
spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Pod
metadata: {name: %[1]s, namespace: default, labels: {app: %[1]s}}
spec:
  nodeSelector: {kubernetes.io/hostname: %[2]s}
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: %[3]s
      command: [sh, -c, "echo %[1]s started; echo %[1]s > /tmp/index.html; exec httpd -f -p 8080 -h /tmp"]
`, name, node, Toolbox))
	c.WaitPod(name)
}

// WaitPod waits until a pod of the default namespace is ready.
func (c *Cluster) WaitPod(name string) {
	c.t.Helper()
	c.WaitKubectl("True", "get", "pod", name, "-o", `jsonpath={.status.conditions[?(@.type=="Ready")].status}`)
}

// WaitKubectl waits until kubectl prints what is wanted.
func (c *Cluster) WaitKubectl(want string, args ...string) {
	c.t.Helper()
	c.Eventually(fmt.Sprintf("kubectl %s prints %q", strings.Join(args, " "), want), func() error {
		got, err := c.TryKubectl(append([]string{"--request-timeout", c.requestTimeout()}, args...)...)
		if err == nil && got != want {
			err = fmt.Errorf("it prints %q", got)
		}
		return err
	})
}

func (c *Cluster) requestTimeout() string { return max(attemptTimeout, c.Timeout/20).String() }

// ExpectReach waits until one pod from Serve gets an answer from another, by the name of its Service.
func (c *Cluster) ExpectReach(from, to string) {
	c.t.Helper()
	c.WaitKubectl(to, "exec", from, "--", "timeout", "10", "wget", "-qO-", "http://"+to+".default.svc")
}

// ExpectNodes waits until Kubernetes has exactly these Nodes, given in order.
func (c *Cluster) ExpectNodes(names ...string) {
	c.t.Helper()
	c.WaitKubectl(strings.Join(names, " "), "get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")
}

// PlainFolder makes a volume as the first release did, for a claim of the default namespace that is yet to come.
func (c *Cluster) PlainFolder(claim, node string) {
	c.t.Helper()
	folder := fmt.Sprintf("/var/lib/nodeinit/volumes/pvc-%s_default_%[1]s", claim)
	c.Exec(node, "mkdir", "-p", "-m", "777", folder)
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: pvc-%[1]s, annotations: {pv.kubernetes.io/provisioned-by: rancher.io/local-path, local.path.provisioner/selected-node: %[2]s}}
spec:
  storageClassName: local-path
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: default, name: %[1]s}
  persistentVolumeReclaimPolicy: Delete
  local: {path: %[3]s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]}]}}
`, claim, node, folder))
}

// WaitEvent waits until an object, given as kind/name, has an event that holds a text.
func (c *Cluster) WaitEvent(namespace, object, text string) {
	c.t.Helper()
	c.Eventually(object+" has its event", func() error { return Holds(c.Kubectl("events", "-n", namespace, "--for", object), text) })
}
