//go:build e2e && linux

package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// The pod writes a last word as it stops, after it has asked the cluster's DNS.
const album = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: photos, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: album, namespace: default}
spec:
  selector: {matchLabels: {app: album}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: album}}
    spec:
      nodeSelector: {disk: large}
      volumes: [{name: photos, persistentVolumeClaim: {claimName: photos}}]
      containers:
        - name: main
          image: %s
          volumeMounts: [{name: photos, mountPath: /photos}]
          command: [sh, -c, 'trap "sleep 3; nslookup kubernetes.default.svc.cluster.local && echo stopped >>/photos/log; exit" TERM; sleep 1d & wait']
`

func TestANodeIsRenamedAndAllAreShutDownWithNothingLost(t *testing.T) {
	c := labtest.Up(t, "3")
	c.Add("1", labtest.Set("role=worker"))
	c.Timeout = 5 * time.Minute
	c.Kubectl("label", "node", "n4", "disk=large")
	c.Kubectl("taint", "node", "n4", "mine:PreferNoSchedule")
	c.Apply(fmt.Sprintf(album, labtest.Toolbox))
	c.WaitKubectl("", "exec", "deploy/album", "--", "sh", "-c", "echo cat >/photos/log")
	expectLog := func(stops int) {
		t.Helper()
		c.WaitKubectl("cat"+strings.Repeat("\nstopped", stops), "exec", "deploy/album", "--", "cat", "/photos/log")
	}
	expectOff := func(names ...string) {
		t.Helper()
		for _, name := range names {
			c.Eventually(name+" is off", func() error { return labtest.Same(c.Machine(name).On, false) })
		}
	}

	mustOperate(t, c, "node", "rename", "n4", "cellar", "--yes")
	expectLog(1)
	c.ExpectNodes("cellar", "n1", "n2", "n3")
	c.WaitKubectl("mine", "get", "node", "cellar", "-o", "jsonpath={.spec.taints[*].key}") // Kubernetes takes its own off every 5 s.
	labtest.Equal(t, "its name and conditions", c.Exec("n4", "hostname")+fmt.Sprint(c.Node("cellar").Conditions), "cellar[]")
	c.WaitExec(lab.Client, "nodeinit volume list | grep 'default/photos.*cellar.*in-use'")

	mustOperate(t, c, "node", "shutdown", "cellar", "--yes")
	expectOff("n4")
	c.On(lab.SameAddress, "n4")
	expectLog(2)

	t.Log("a voter that leads")
	leader := c.Status().Leader
	mustOperate(t, c, "node", "rename", leader, "attic", "--yes")
	c.WaitReady()
	labtest.Equal(t, "it votes", c.Node("attic").Voter, true)

	mustOperate(t, c, "shutdown", "--yes")
	expectOff(c.Nodes()...)
	c.On(lab.NewAddress, c.Nodes()...)
	c.WaitReady()
	expectLog(3)
	c.WaitStatus("no order is left", func(status api.Status) error {
		return labtest.Same(slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.Order != nil || len(n.Conditions) > 0 }), false)
	})
}
