//go:build upgrade && linux

package upgrade

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// oldHabits are workloads that today's defaults would not let in as they are.
const oldHabits = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: album, namespace: default}
spec:
  selector: {matchLabels: {app: album}}
  template:
    metadata: {labels: {app: album}}
    spec:
      nodeSelector: {kubernetes.io/hostname: n2}
      terminationGracePeriodSeconds: 1
      volumes: [{name: photos, persistentVolumeClaim: {claimName: photos}}]
      containers: [{name: main, image: %[1]s, volumeMounts: [{name: photos, mountPath: /photos}], command: [httpd, -f, -p, "8080", -h, /photos]}]
---
apiVersion: v1
kind: Namespace
metadata: {name: hardware}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: zigbee, namespace: hardware}
spec:
  selector: {matchLabels: {app: zigbee}}
  template:
    metadata: {labels: {app: zigbee}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: host, hostPath: {path: /sys}}]
      containers: [{name: main, image: %[1]s, volumeMounts: [{name: host, mountPath: /host}], command: [sleep, 1d]}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere, namespace: default}
spec:
  selector: {matchLabels: {app: everywhere}}
  template:
    metadata: {labels: {app: everywhere}}
    spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: %[1]s, command: [sleep, 1d]}]}
`

func TestWhatRanOnTheLastReleaseKeepsRunning(t *testing.T) {
	old := labtest.Image(labtest.Need(t, "NODEINIT_LAST_RELEASE"))
	c := labtest.Up(t, "3", old)
	c.Add("1", old, labtest.Set("role=edge"))
	c.Kubectl("create", "secret", "generic", "key", "--from-literal=text=sesame")
	c.Apply(fmt.Sprintf(oldHabits, labtest.Toolbox))
	c.WaitKubectl("", "exec", "deploy/album", "--", "sh", "-c", "echo cat >/photos/index.html")
	c.WaitKubectl("4", "get", "daemonset", "everywhere", "-o", "jsonpath={.status.numberReady}")
	agents := []string{"get", "pods", "-l", "app=everywhere", "-o", "jsonpath={.items[*].metadata.uid}"}
	before := c.Kubectl(agents...)

	expectAllRuns := func() {
		t.Helper()
		c.Timeout = 2 * time.Minute
		c.WaitReady()
		waitUncordoned(c)
		c.WaitKubectl("cat", "exec", "deploy/album", "--", "cat", "/photos/index.html")
		c.WaitKubectl("4", "get", "daemonset", "everywhere", "-o", "jsonpath={.status.numberReady}")
		labtest.Equal(t, "the DaemonSet's pods", c.Kubectl(agents...), before)
		labtest.Equal(t, "the Secret", c.Kubectl("get", "secret", "key", "-o", "go-template={{.data.text | base64decode}}"), "sesame")
		c.Kubectl("-n", "hardware", "delete", "pods", "--all")
		c.WaitKubectl("/host/kernel", "-n", "hardware", "exec", "deploy/zigbee", "--", "ls", "-d", "/host/kernel")
		// Somebody's router may send the pods' range to a node.
		address := c.Kubectl("get", "pods", "-l", "app=album", "-o", "jsonpath={.items[0].status.podIP}")
		c.Exec(lab.Client, "ip", "route", "replace", address, "via", c.Machine("n2").Address.String())
		c.WaitExec(lab.Client, "curl -sm 2 http://"+address+":8080 | grep cat")
		c.WaitExec(lab.Client, "nodeinit doctor")
	}
	expectAllRuns()

	upgradeToTheCheckout(t, c)
	expectAllRuns()
	labtest.Contains(t, "the volumes", c.Nodeinit("volume", "list"), "in-use")
	_, err := c.TryKubectl("run", "thief", "--image", labtest.Toolbox, "--privileged", "--dry-run=server")
	labtest.Fails(t, "a privileged pod where there was none", err, "violates PodSecurity")

	c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: new, namespace: default, annotations: {volume.kubernetes.io/selected-node: n1}},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	c.WaitKubectl("Bound", "get", "pvc", "new", "-o", "jsonpath={.status.phase}")
	_, err = c.TryNodeinit("rollback", "--yes")
	labtest.Fails(t, "a rollback with a new volume", err, "could not mount the volumes of default/new")
	c.Kubectl("delete", "pvc", "new")
	c.WaitKubectl("photos", "get", "pv", "-o", "jsonpath={.items[*].spec.claimRef.name}")

	c.Timeout = 15 * time.Minute
	t.Log(c.Nodeinit("rollback", "--yes"))
	expectAllRuns()
}

// Every command goes through the kubeconfig that the last release gave out.
func TestABackupOfTheLastReleaseRestoresAfterTheUpgrade(t *testing.T) {
	old := labtest.Image(labtest.Need(t, "NODEINIT_LAST_RELEASE"))
	c := labtest.Up(t, "1", old, labtest.Set("controlPlanes=1"))
	c.Add("1", old)
	c.Kubectl("create", "secret", "generic", "key", "--from-literal=text=sesame")
	c.Apply(fmt.Sprintf(oldHabits, labtest.Toolbox))
	c.WaitKubectl("", "exec", "deploy/album", "--", "sh", "-c", "echo cat >/photos/index.html")
	const imported = "offline.example.net/app:1"
	labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "app.tar"), name.MustParseReference(imported), registrytest.Image(t, "linux/amd64")))
	c.Nodeinit("image", "import", "app.tar")
	c.Nodeinit("backup", "-o", "saved")

	upgradeToTheCheckout(t, c)
	c.Timeout = 3 * time.Minute
	c.WaitReady()
	c.Kubectl("delete", "secret", "key")
	c.Nodeinit("restore", "saved", "--yes")
	c.WaitReady()
	c.WaitKubectl("sesame", "get", "secret", "key", "-o", "go-template={{.data.text | base64decode}}")
	c.WaitKubectl("cat", "exec", "deploy/album", "--", "cat", "/photos/index.html")
	c.Kubectl("-n", "hardware", "delete", "pods", "--all")
	c.WaitKubectl("/host/kernel", "-n", "hardware", "exec", "deploy/zigbee", "--", "ls", "-d", "/host/kernel")
	c.WaitExec(lab.Client, "nodeinit doctor")

	t.Log("its volume and its import are in today's backup, and outlive their machine")
	c.Nodeinit("backup", "-o", "whole")
	labtest.Contains(t, "the file", c.Exec(lab.Client, "tar", "-tf", "whole"), "restic/image_offline.example.net_app_1")
	c.Off("n2")
	fresh := c.Add("1")[0]
	c.WaitExec(fresh, "ctr -n k8s.io images ls -q | grep "+imported)
	c.WaitSilent("n2")
	c.Nodeinit("restore", "whole", "--yes", "--volumes-only")
	c.Kubectl("patch", "deployment", "album", "--type=json", "-p", `[{"op": "remove", "path": "/spec/template/spec/nodeSelector"}]`)
	c.WaitKubectl("cat", "exec", "deploy/album", "--", "cat", "/photos/index.html")
}

func TestCardsOfTheLastReleaseThatDisagreeGiveAFirstRevisionThatChangesNothing(t *testing.T) {
	old := labtest.Image(labtest.Need(t, "NODEINIT_LAST_RELEASE"))
	c := labtest.Up(t, "1", old, labtest.Set("controlPlanes=1", "zone=attic", "extraArgs.kubelet=[max-pods=41]"))
	c.Add("1", old, labtest.Set("zone=", "taints=[gpu:NoSchedule, gone:NoSchedule]", "extraArgs.kubelet=[max-pods=42]", "backup=off", "controlPlanes=5", "vip=10.77.0.201"))
	c.Kubectl("taint", "node", "n2", "gone-")
	nodes := []string{"get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.labels.topology\.kubernetes\.io/zone},{.status.capacity.pods},{.spec.taints[*].key};{end}`}
	c.WaitKubectl("attic,41,;,42,gpu;", nodes...)

	upgradeToTheCheckout(t, c)
	c.Timeout = 3 * time.Minute
	c.WaitReady()
	status := c.WaitCurrent()
	c.WaitKubectl("attic,41,;,42,gpu;", nodes...)
	labtest.Equal(t, "the revision, the VIP and the voters", fmt.Sprint(status.Config.Revision, " ", status.VIP.Address, labtest.Voters(status)), "1 "+lab.VIP+"[n1]")
	labtest.Contains(t, "what n2 runs with", c.Nodeinit("config", "show", "--machine", "n2"), `every: "off"`)
	c.WaitCondition("n2", "SettingRefused", "backup differs")

	// The zone was n1's own. The seed gives it to the cluster, and n2 has none of its own.
	labtest.Contains(t, "the difference", c.Nodeinit("apply", "--yes"), "zone, on n2:\n  + attic")
	c.WaitKubectl("attic,41,;attic,42,gpu;", nodes...)
	c.Eventually("the backups are settled", func() error { return labtest.Same(fmt.Sprint(c.Node("n2").Conditions), "[]") })
}

func TestAClusterOfTheLastReleaseIsUpgradedAndThenRotated(t *testing.T) {
	old := labtest.Image(labtest.Need(t, "NODEINIT_LAST_RELEASE"))
	c := labtest.Up(t, "1", old, labtest.Set("controlPlanes=1"))
	c.Add("1", old)
	c.Kubectl("create", "secret", "generic", "key", "--from-literal=text=sesame")
	secret := []string{"get", "secret", "key", "-o", "go-template={{.data.text | base64decode}}"}
	c.Nodeinit("kubeconfig", "-o", "master")
	c.Nodeinit("backup", "-o", "saved")
	for _, command := range []string{"rotate --yes", "kubeconfig --user kim"} {
		_, err := c.TryNodeinit(strings.Fields(command)...)
		labtest.Fails(t, command+" before the upgrade", err, "upgrade")
	}

	upgradeToTheCheckout(t, c)
	c.Timeout = 3 * time.Minute
	c.WaitReady()
	c.Exec(lab.Client, "kubectl", "--kubeconfig", "master", "get", "nodes")
	c.Nodeinit("access", "revoke", api.Administrator)
	_, err := c.TryExec(lab.Client, "kubectl", "--kubeconfig", "master", "get", "nodes")
	labtest.Fails(t, "the last release's kubeconfig, once revoked", err, "logged in")

	c.Rotate()
	c.WaitReady()
	c.WaitKubectl("sesame", secret...)
	_, err = c.TryNodeinit("rollback", "--yes")
	labtest.Fails(t, "a rollback", err, "could read none of its Secrets")

	c.Kubectl("delete", "secret", "key")
	c.Nodeinit("restore", "saved", "--yes")
	c.WaitReady()
	c.WaitKubectl("sesame", secret...)
	c.WaitExec(lab.Client, "nodeinit doctor")
}

func upgradeToTheCheckout(t *testing.T, c *labtest.Cluster) {
	c.Timeout = 15 * time.Minute
	t.Log(c.Nodeinit("upgrade", "--yes", strings.TrimSuffix(labtest.Need(t, "NODEINIT_IMAGE"), ".raw")+".bundle"))
}
