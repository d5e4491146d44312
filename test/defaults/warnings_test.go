//go:build e2e && linux

package defaults

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func waitMetric(c *labtest.Cluster, node, name string, least, most float64) {
	c.Eventually(fmt.Sprintf("%s on %s is between %v and %v", name, node, least, most), func() error {
		scraped, err := c.TryExec(node, "curl", "--silent", "--fail", "localhost:9748/metrics")
		if err != nil {
			return err
		}
		_, rest, _ := strings.Cut(scraped, "\nnodeinit_"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		if value, err := strconv.ParseFloat(text, 64); err != nil || value < least || value > most {
			return fmt.Errorf("it is %q", text)
		}
		return nil
	})
}

func TestAFillingVolumeWarnsBeforeItIsFull(t *testing.T) {
	const memory = 2 << 30
	began := time.Now()
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"), labtest.Memory(memory))
	// btrfs counts every 30 s, the daemon reads that every 30 s, and checks every 15 s.
	c.Timeout = 2 * time.Minute
	c.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: diary, namespace: default},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 200Mi}}}}`)
	c.Apply(hogPod("diary", "n1", "exec sleep 1d", "volumes: [{name: data, persistentVolumeClaim: {claimName: diary}}]", "volumeMounts: [{name: data, mountPath: /data}]"))
	c.WaitPod("diary")
	inPod := func(script string) { c.Kubectl("exec", "diary", "--", "sh", "-c", script) }

	inPod("dd if=/dev/urandom of=/data/fill bs=1M count=184 conv=fsync")
	c.WaitCondition("n1", "VolumeFilling", "default/diary")
	waitMetric(c, "n1", "fullest_volume_used_ratio", 0.9, 1)
	waitMetric(c, "n1", `condition{code="VolumeFilling"}`, 1, 1)
	inPod("echo there is still room > /data/more && sync")

	inPod("rm /data/fill && sync")
	c.Eventually("n1 has no conditions", func() error { return labtest.Same(fmt.Sprint(c.Node("n1").Conditions), "[]") })
	waitMetric(c, "n1", "fullest_volume_used_ratio", 0, 0.1)
	waitMetric(c, "n1", `filesystem_used_ratio{disk="data"}`, 0.01, 0.5)

	config, err := c.Lab.Config()
	labtest.Must(t, err)
	client, err := api.NewClient(config, c.Lab.DialContext)
	labtest.Must(t, err)
	vitals, err := client.Vitals(t.Context(), c.Machine("n1").Address.String())
	labtest.Must(t, err)
	if vitals.Cores < 1 || vitals.MemoryBytes != memory || vitals.DiskBytes < 1<<30 || vitals.Uptime <= 0 || vitals.Uptime > time.Since(began) || len(vitals.Samples) < 3 {
		t.Fatalf("the vitals are %+v", vitals)
	}
	older := vitals.Uptime
	for _, s := range vitals.Samples {
		// A container shows no temperature, since the sensors are the host's.
		if s.Age >= older || s.CPU <= 0 || s.CPU > 1 || s.Memory <= 0 || s.Memory >= 1 || s.Disk <= 0 || s.Disk > 0.5 || s.Celsius != 0 {
			t.Errorf("after one of the age %s comes %+v", older, s)
		}
		older = s.Age
	}
	if older > 20*time.Second {
		t.Errorf("the latest sample is %s old", older)
	}
}
