//go:build e2e && linux

package data

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func write(file string, mib int) string {
	return fmt.Sprintf("dd if=/dev/zero of=%s bs=1M count=%d conv=fsync", file, mib)
}

func TestAClaimIsThinAndKeepsToItsSize(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	c.Timeout = 2 * time.Minute
	c.Exec("n1", "test", "!", "-e", "/var/lib/nodeinit/volumes.btrfs")
	notebook(c, "small", "100Mi", "securityContext: {runAsUser: 1000}")
	notebook(c, "huge", "1Ti", "")
	prints(c, "small", "ls -A; echo kept >note && sync . note", "")
	c.WaitPod("huge-0")

	t.Run("its size is enforced, and can be raised", func(t *testing.T) {
		c := c.With(t)
		_, err := try(c, "small", write("big", 150))
		labtest.Fails(t, "a write past the size", err, "quota exceeded")
		_, err = try(c, "small", "rm big && sync && "+write("big", 80))
		labtest.Must(t, err)
		c.Kubectl("patch", "pvc", "data-small-0", "-p", `{"spec": {"resources": {"requests": {"storage": "300Mi"}}}}`)
		c.WaitKubectl("300Mi", "get", "pvc", "data-small-0", "-o", "jsonpath={.status.capacity.storage}")
		_, err = try(c, "small", write("more", 120))
		labtest.Must(t, err)
	})

	t.Run("its use shows", func(t *testing.T) {
		c := c.With(t)
		if v := volumeOf(t, c, "default/data-small-0", api.VolumeInUse); v.Bytes>>20 != 200 || v.Limit != 300<<20 {
			t.Errorf("it is listed as %+v", v)
		}
		c.Timeout = 4 * time.Minute // The kubelet measures every one to two.
		for _, line := range []string{`used_bytes{namespace="default",persistentvolumeclaim="data-small-0"} 2.09`, `capacity_bytes{namespace="default",persistentvolumeclaim="data-small-0"} 3.145728e+08`} {
			c.Eventually("the kubelet's metrics have it", func() error {
				return labtest.Holds(c.Kubectl("get", "--raw", "/api/v1/nodes/n1/proxy/metrics"), "kubelet_volume_stats_"+line)
			})
		}
	})

	t.Run("a claim that fills the disk stops nothing else", func(t *testing.T) {
		c := c.With(t)
		_, err := try(c, "huge", write("fast", 4500))
		labtest.Must(t, err)
		prints(c, "huge", "for try in $(seq 20); do cat /dev/zero >>fill; sleep 0.3; done 2>/dev/null; true", "")
		c.WaitCondition("n1", "VolumesFull", "the data partition")
		labtest.Equal(t, "a full node", c.Node("n1").Has("DiskFull"), false)
		c.Serve("beside", "n1")

		c.Kubectl("delete", "statefulset/huge", "pvc/data-huge-0")
		c.Eventually("the trash gives way", func() error { return labtest.Same(c.Node("n1").Has("VolumesFull"), false) })
		c.WaitExec("n1", "[ $(df -m --output=avail /var | tail -1) -gt 2000 ]")
		prints(c, "small", "echo again >>note && sync . note", "")
	})

	t.Run("it outlasts the daemon and the power", func(t *testing.T) {
		c := c.With(t)
		c.Exec("n1", "systemctl", "kill", "--signal=KILL", "nodeinit")
		c.Kubectl("delete", "pod", "small-0")
		prints(c, "small", "xargs <note", "kept again")
		c.Off("n1")
		c.On(lab.SameAddress, "n1")
		prints(c, "small", "xargs <note", "kept again")
		_, err := try(c, "small", write("big", 200))
		labtest.Fails(t, "a write past the size", err, "quota exceeded")
	})

	t.Run("it is exported", func(t *testing.T) {
		c := c.With(t)
		c.Nodeinit("volume", "export", "default/data-small-0", "-o", "small.tar")
		labtest.Equal(t, "its file", c.Exec(lab.Client, "tar", "-xOf", "small.tar", "data/note"), "kept\nagain")
		labtest.Contains(t, "its owner", c.Exec(lab.Client, "tar", "-tvf", "small.tar", "data/note"), " 1000/0 ")
	})

	t.Run("after a snapshot, what is changed in place does not count twice", func(t *testing.T) {
		c := c.With(t)
		notebook(c, "table", "100Mi", "")
		c.WaitPod("table-0")
		_, err := try(c, "table", write("rows", 80))
		labtest.Must(t, err)
		for i := range 2 {
			c.Nodeinit("volume", "export", "default/data-table-0", "-o", fmt.Sprint("table", i, ".tar"))
			_, err = try(c, "table", "set -e; for i in $(seq 0 79); do dd if=/dev/zero of=rows bs=128k count=7 seek=$((i*8)) conv=notrunc; done; sync rows")
			labtest.Must(t, err)
		}
		_, _ = try(c, "table", write("more", 40)) // It may get past its size for a minute.
		c.Eventually("it is full", func() error {
			_, err := try(c, "table", "echo more >>rows && sync rows")
			return labtest.Holds(fmt.Sprint(err), "quota exceeded")
		})
		_, err = try(c, "table", "rm more && sync && "+write("less", 10))
		labtest.Must(t, err)
	})

	t.Run("a claim that cannot be served says why", func(t *testing.T) {
		c := c.With(t)
		c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: shared, namespace: default}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
		c.Kubectl("run", "shared", "--image", labtest.Toolbox, "--overrides", `{"spec": {"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "shared"}}]}}`)
		waitEvent(c, "pvc/shared", "ask for ReadWriteOnce")
	})
}
