//go:build e2e && linux

package defaults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const photoKeeper = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: album, namespace: default}
spec:
  nodeSelector: {kubernetes.io/hostname: n2}
  terminationGracePeriodSeconds: 1
  volumes: [{name: photos, persistentVolumeClaim: {claimName: photos}}]
  containers: [{name: main, image: %s, volumeMounts: [{name: photos, mountPath: /photos}], command: [sh, -c, "echo cat >/photos/one; exec sleep 86399"]}]
`

func TestARemovedNodeStopsAndWipesOnlyWhenForced(t *testing.T) {
	// The second machine has the same seed, with which one machine is enough to found a cluster.
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	c.Add("1")
	c.Timeout = 90 * time.Second
	c.Apply(fmt.Sprintf(photoKeeper, labtest.Toolbox))
	const photo, says = "cat /var/lib/nodeinit/volumes/*photos/one", "systemctl show nodeinit -P StatusText | grep "
	c.WaitExec("n2", photo)
	id, volume := c.Node("n2").ID, c.Kubectl("get", "pvc", "photos", "-o", "jsonpath={.spec.volumeName}")
	const holdsToken = `sed -n 's/.*"user-data":"\([^"]*\)".*/\1/p' /var/lib/nodeinit/seed.json | base64 -d | grep -c -F "$(grep -o 'ni1-[A-Za-z0-9]*' /var/lib/cloud/seed/nocloud/user-data)" || true`
	labtest.Equal(t, "copies of the token", c.Exec("n2", "sh", "-c", holdsToken), "1")
	c.Exec("n2", "sh", "-c", "mkdir -p /var/lib/nodeinit/backups; touch /var/lib/nodeinit/backups/one")

	t.Log("a silent node's volumes are known, and named")
	c.Cut("n2")
	c.WaitSilent("n2")
	_, err := c.TryNodeinit("node", "reset", "n2", "--yes")
	labtest.Fails(t, "a reset", err, "n2 has the local volumes of default/photos")
	_, err = c.TryNodeinit("node", "remove", "n2")
	labtest.Fails(t, "the question", err, "the claims: default/photos\n  the pods that nothing would make again: default/album")

	t.Log("a node that learns of its removal stops its containers, and erases its secrets")
	c.Nodeinit("node", "remove", "n2", "--yes")
	c.Exec("n2", "pgrep", "-f", "^sleep 86399")
	c.Heal("n2")
	c.WaitExec("n2", says+"'^Removed.*Switch it off'")
	labtest.Equal(t, "what still runs", c.Exec("n2", "ctr", "-n", "k8s.io", "tasks", "ls", "-q"), "")
	labtest.Equal(t, "copies of the token", c.Exec("n2", "sh", "-c", holdsToken), "0")
	c.Exec("n2", "sh", "-c", "test ! -e /var/lib/nodeinit/backups && "+photo)

	t.Log("a removed node's volumes are known too; and where Kubernetes has forgotten them, the node refuses")
	_, err = c.TryNodeinit("node", "reset", "n2", "--yes")
	labtest.Fails(t, "a reset after the removal", err, "default/photos")
	daemon := c.Exec("n2", "systemctl", "show", "nodeinit", "-P", "MainPID")
	c.Kubectl("delete", "pv", volume, "--wait=false")
	c.Kubectl("patch", "pv", volume, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	c.Nodeinit("node", "reset", "n2", "--yes")
	c.WaitExec("n2", says+"'has not wiped itself.*photos' && "+photo)
	labtest.Equal(t, "the daemon, which alone still has the token", c.Exec("n2", "systemctl", "show", "nodeinit", "-P", "MainPID"), daemon)

	t.Log("wiped, it founds no rival while the cluster is away")
	c.Cut("n2")
	c.Nodeinit("node", "reset", "n2", "--yes", "--force")
	// Its reboot waits until the cluster is off.
	c.Exec("n2", "systemd-run", "--unit=hold", "-p", "RemainAfterExit=yes", "-p", "ExecStop=/bin/sh -c 'until [ -e /run/go-on ]; do sleep 0.1; done'", "true")
	c.Heal("n2")
	c.WaitExec("n2", "test -e /var/lib/nodeinit/reset.json")
	c.Off("n1")
	_, _ = c.TryExec("n2", "touch", "/run/go-on") // The machine may be gone before it answers.
	waits := says + "'^WaitingForCluster.*n1 was a member' && ! " + photo
	c.WaitExec("n2", waits)
	c.Consistently("n2 waits", 15*time.Second, func() error {
		_, err := c.TryExec("n2", "sh", "-c", waits)
		return err
	})
	c.On(lab.SameAddress, "n1")
	c.WaitStatus("n2 has joined as a new node", func(status api.Status) error {
		if node, _ := status.Node("n2"); node.ID == id || node.Role != api.RoleWorker || !node.Ready {
			return fmt.Errorf("it is %+v, with the voters %s", node, strings.Join(labtest.Voters(status), " "))
		}
		return nil
	})
}
