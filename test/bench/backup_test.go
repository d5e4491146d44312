//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/test/labtest"
)

const photoAlbum = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: album, namespace: default}
spec:
  selector: {matchLabels: {app: album}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}}]
  template:
    metadata: {labels: {app: album}}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: ` + labtest.Toolbox + `, command: [sleep, inf], workingDir: /data, volumeMounts: [{name: data, mountPath: /data}]}]
`

// The one node is the leader too, so its daemon passes every byte on twice.
func TestBackup(t *testing.T) {
	for _, gigabytes := range []int{1, 10} {
		t.Run(fmt.Sprint(gigabytes, "GB"), func(t *testing.T) {
			c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "backup=off"), labtest.DiskSize(20<<30))
			c.Timeout = 30 * time.Minute
			const sums = "md5sum * | md5sum"
			inAlbum := func(script string) []string { return []string{"exec", "album-0", "--", "sh", "-ec", script} }
			c.Apply(photoAlbum)
			c.WaitPod("album-0")
			written := c.Kubectl(inAlbum(fmt.Sprintf("for n in $(seq %d); do dd if=/dev/urandom of=$n bs=1000000 count=10 2>/dev/null; done; sync; %s", 100*gigabytes, sums))...)
			measure := func(name string, args ...string) {
				settleDisks()
				took, daemon, restic := peaksDuring(t, newMeter(t, c, "n1"), func() { c.Nodeinit(args...) })
				prefix := fmt.Sprintf("%s%dGB.", name, gigabytes)
				record(t, figure{name: prefix + "time", unit: "s"}, ours, took.Seconds())
				record(t, figure{name: prefix + "daemonMemory", unit: "MB"}, ours, daemon/megabyte)
				record(t, figure{name: prefix + "resticMemory", unit: "MB"}, ours, restic/megabyte)
			}
			measure("backup", "backup", "-o", "saved")
			c.Reflash("n1")
			c.WaitReady()
			measure("restore", "restore", "saved", "--yes")
			labtest.Must(t, os.Remove(filepath.Join(c.Lab.SeedDir(), "saved")))
			c.WaitKubectl("", inAlbum("true")...)
			labtest.Equal(t, "the files' digest", c.Kubectl(inAlbum(sums)...), written)
		})
	}
}

// peaksDuring returns the time that work takes, and the most anonymous memory that the daemon and restic have meanwhile.
func peaksDuring(t *testing.T, m meter, work func()) (took time.Duration, daemon, restic float64) {
	ctx, stop := context.WithCancel(t.Context())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			for _, p := range m.processes() {
				switch p.name {
				case "nodeinit run":
					daemon = max(daemon, p.anonymous)
				case "restic":
					restic = max(restic, p.anonymous)
				}
			}
		}
	})
	began := time.Now()
	func() {
		defer sampling.Wait()
		defer stop()
		work()
		took = time.Since(began)
	}()
	return took, daemon, restic
}
