//go:build e2e && linux

package defaults

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// fullDiskClaim runs a script in a claim that is a plain folder, since no other can fill the disk. The pod and the claim have one name.
func fullDiskClaim(c *labtest.Cluster, name, node, script string) {
	c.PlainFolder(name, node)
	c.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, namespace: default},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, name))
	c.Apply(hogPod(name, node, script, "volumes: [{name: data, persistentVolumeClaim: {claimName: "+name+"}}]", "workingDir: /data, volumeMounts: [{name: data, mountPath: /data}]"))
}

func fullDiskRecovers(c *labtest.Cluster, node string) {
	c.WaitKubectl("", "get", "node", node, "-o", "jsonpath={.spec.taints}")
	c.WaitExec(node, "systemctl show nodeinit -P StatusText | grep -v DiskFull")
	c.Exec(node, "sh", "-c", "ctr -n k8s.io images ls -q | grep nodeinit.internal/coredns")
}

func TestVotersComeThroughFullDisks(t *testing.T) {
	cluster := labtest.Up(t, "3", labtest.DiskSize(1<<30), labtest.Memory(2<<30))
	cluster.Timeout = 100 * time.Second
	for _, node := range cluster.Nodes() {
		cluster.Apply(hogPod("beside-"+node, node, "exec sleep 1d", "", ""))
	}
	for _, node := range cluster.Nodes() {
		cluster.WaitPod("beside-" + node)
		cluster.WaitExec(node, "[ -e /var/lib/nodeinit/spare/15/room ]")
	}
	// Each fills a node of its own, all at once.
	fullDiskClaim(cluster, "bytes", "n1", "[ -e fill ] || cat /dev/zero > fill; exec sleep 1d")
	fullDiskClaim(cluster, "inodes", "n2", "i=0; while true; do i=$((i+1)); true 2>/dev/null > $i || sleep 1; done")
	cluster.Apply(hogPod("layer", "n3", "while true; do cat /dev/zero >> /fill 2>/dev/null; sleep 1; done", "", ""))
	survives := func(c *labtest.Cluster, node string) {
		c.WaitKubectl("beside-"+node, "exec", "beside-"+node, "--", "hostname")
	}
	step := func(name string, check func(*testing.T, *labtest.Cluster)) {
		t.Run(name, func(t *testing.T) {
			check(t, cluster.With(t))
		})
	}

	step("a full node says so and takes no new pod", func(_ *testing.T, c *labtest.Cluster) {
		c.WaitCondition("n1", "DiskFull", "the claim default/bytes")
		c.WaitCondition("n2", "DiskFull", "out of inodes")
		for _, node := range []string{"n1", "n2"} {
			c.WaitKubectl("True", "get", "node", node, "-o", `jsonpath={.status.conditions[?(@.type=="DiskPressure")].status}`)
		}
		c.Apply(hogPod("new", "n1", "exec sleep 1d", "", ""))
		hogWaitStatus(c, "new", "untolerated taint")
		c.WaitCondition("n3", "DiskFull", "the pod default/layer")
	})
	step("a critical pod starts, to clean up", func(_ *testing.T, c *labtest.Cluster) {
		c.Kubectl("run", "cleaner", "-n", "kube-system", "--image", labtest.Toolbox, "--restart=Never",
			"--overrides", `{"spec": {"nodeName": "n1", "priorityClassName": "system-node-critical"}}`, "--command", "--", "true")
		c.WaitKubectl("Succeeded", "get", "pod", "cleaner", "-n", "kube-system", "-o", "jsonpath={.status.phase}")
	})
	step("a pod that takes every inode is stopped", func(_ *testing.T, c *labtest.Cluster) {
		hogWaitStatus(c, "inodes", `"terminated"`)
		hogWaitStatus(c, "inodes", `"phase":"Failed"`)
	})
	step("etcd and the pods return after a power cut", func(t *testing.T, c *labtest.Cluster) {
		c.Off("n1", "n2")
		c.On(lab.SameAddress, "n1", "n2")
		c.Put("after", "the power cut")
		for _, node := range []string{"n1", "n2"} {
			survives(c, node)
			labtest.Equal(t, node+" is a learner", c.EtcdStatus(node, labtest.NodeEtcd).IsLearner, false)
			c.Exec(node, "sh", "-c", "! ls -d /var/lib/nodeinit/node/*.aside-*")
			c.WaitKubectl("NoSchedule", "get", "node", node, "-o", `jsonpath={.spec.taints[?(@.key=="nodeinit.internal/disk-full")].effect}`)
		}
		hogWaitStatus(c, "new", "untolerated taint")
	})
	step("the remedy works", func(_ *testing.T, c *labtest.Cluster) {
		c.Kubectl("delete", "pod", "bytes", "inodes")
		c.Kubectl("delete", "pvc", "bytes", "inodes")
		for _, node := range []string{"n1", "n2"} {
			fullDiskRecovers(c, node)
			survives(c, node)
		}
		c.WaitPod("new")
	})
	step("a pod that fills its own layer is evicted", func(_ *testing.T, c *labtest.Cluster) {
		hogWaitStatus(c, "layer", "takes whatever is freed")
		fullDiskRecovers(c, "n3")
		survives(c, "n3")
	})
	step("a pod that failed on the disk that it filled does not keep it full", func(_ *testing.T, c *labtest.Cluster) {
		c.Apply(hogPod("job", "n1", "cat /dev/zero > /fill", "restartPolicy: Never", ""))
		c.WaitKubectl("Failed", "get", "pod", "job", "-o", "jsonpath={.status.phase}")
		c.WaitExec("n1", "[ $(df -m --output=avail /var | tail -1) -gt 200 ]")
		survives(c, "n1")
	})
}
