//go:build linux

package labtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/test/registrytest"
)

// PostgresImage is there after ImportPostgres.
const PostgresImage = "example.net/postgres:17"

// What the log of Postgres holds after each orderly stop, and after a kill.
const (
	PostgresHookRan = "the hook ran"
	PostgresStopped = "database system is shut down"
	PostgresKilled  = "not properly shut down"
)

// ImportPostgres makes an image of Debian's PostgreSQL, and imports it.
func (c *Cluster) ImportPostgres() {
	c.t.Helper()
	layer, err := os.ReadFile(Need(c.t, "NODEINIT_POSTGRES"))
	c.must(err)
	image := registrytest.Image(c.t, "linux/amd64", c.Busybox(c.Nodes()[0]), layer)
	c.must(tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "postgres.tar"), name.MustParseReference(PostgresImage), image))
	c.Nodeinit("image", "import", "postgres.tar")
}

// Postgres runs Debian's PostgreSQL on a node, as the pod db, which has no controller. Its data is in the claim db.
// It appends to the file log of logVolume, which is a volume's source in YAML.
func (c *Cluster) Postgres(node, logVolume string) {
	c.t.Helper()
	c.ImportPostgres()
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: db, namespace: default}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: default}
spec:
  nodeSelector: {kubernetes.io/hostname: %s}
  terminationGracePeriodSeconds: 120
  securityContext: {runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534, fsGroupChangePolicy: OnRootMismatch}
  volumes: [{name: data, persistentVolumeClaim: {claimName: db}}, {name: log, %s}]
  containers:
    - name: main
      image: %s
      imagePullPolicy: Never
      volumeMounts: [{name: data, mountPath: /data}, {name: log, mountPath: /log}]
      env: [{name: PATH, value: "/bin:/usr/lib/postgresql/17/bin"}, {name: PGDATA, value: /data/pg}]
      command: [sh, -ec, "test -d $PGDATA || initdb --no-sync --locale=C; chmod 700 $PGDATA; exec postgres -k /tmp -h 0.0.0.0 2>>/log/log"]
      readinessProbe: {exec: {command: [grep, -q, ^ready, /data/pg/postmaster.pid]}, periodSeconds: 2, timeoutSeconds: 20}
      lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 3; echo %s >>/log/log"]}}}
`, node, logVolume, PostgresImage, PostgresHookRan))
	c.WaitPod("db")
}

// ExpectCleanStops waits until Postgres runs again, and fails unless it was stopped in order so many times.
func (c *Cluster) ExpectCleanStops(want int) {
	c.t.Helper()
	var log string
	c.Eventually("PostgreSQL runs again", func() (err error) {
		if log, err = c.TryKubectl("exec", "db", "--", "cat", "/log/log"); err != nil {
			return err
		}
		return Same(strings.Count(log, "ready to accept connections"), want+1)
	})
	if strings.Count(log, PostgresHookRan) != want || strings.Count(log, PostgresStopped) != want || strings.Contains(log, PostgresKilled) {
		c.t.Fatalf("want %d clean stops, each after the hook:\n%s", want, log)
	}
	c.t.Log(log)
}

// PressPowerButton asks a VM to shut down, and waits until it has.
func (c *Cluster) PressPowerButton(vm string) {
	c.t.Helper()
	c.do(func(ctx context.Context) error { return c.Lab.PressPowerButton(ctx, vm) })
	c.WaitOff(vm)
}

// WaitOff waits until a machine has switched itself off.
func (c *Cluster) WaitOff(machine string) {
	c.t.Helper()
	c.Eventually(machine+" is off", func() error { return Same(c.Machine(machine).On, false) })
}
