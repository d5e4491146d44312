//go:build e2e && linux

package data

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// startDatabase runs PostgreSQL from an imported image, on a node that it is not tied to. Its data is at the top of its claim.
func startDatabase(c *labtest.Cluster, node string) {
	c.Kubectl(append([]string{"cordon"}, c.Nodes(node)...)...)
	startDatabaseOf(c, "local-path")
	c.Kubectl(append([]string{"uncordon"}, c.Nodes(node)...)...)
}

func startDatabaseOf(c *labtest.Cluster, class string) {
	c.ImportPostgres()
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: db, namespace: default}
spec: {type: NodePort, selector: {app: db}, ports: [{port: 5432, nodePort: 30432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: default}
spec:
  selector: {matchLabels: {app: db}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: %[2]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      initContainers: [{name: own, image: %[1]s, command: [sh, -c, "test -e /data/PG_VERSION || chown 65534 /data"], volumeMounts: [{name: data, mountPath: /data}]}]
      containers:
        - name: main
          image: %[1]s
          securityContext: {runAsUser: 65534}
          volumeMounts: [{name: data, mountPath: /data}]
          env: [{name: PATH, value: "/bin:/usr/lib/postgresql/17/bin"}, {name: PGDATA, value: /data}]
          command: [sh, -ec, "test -e /data/PG_VERSION || { initdb --locale=C --data-checksums; echo host all all all trust >>/data/pg_hba.conf; sync /data/pg_hba.conf; }; exec postgres -k /tmp -h 0.0.0.0 -c max_wal_size=64MB"]
`, labtest.PostgresImage, class))
	c.Eventually("the database takes a table", func() error {
		_, err := query(c, "create table if not exists ledger (n int primary key, filler text)")
		return err
	})
}

func connect(ctx context.Context, c *labtest.Cluster) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("postgres://nobody@" + lab.VIP + ":30432/postgres?sslmode=disable")
	if err != nil {
		return nil, err
	}
	config.DialFunc = c.Lab.DialContext
	return pgconn.ConnectConfig(ctx, config)
}

// query returns the first value of the answer, if there is one.
func query(c *labtest.Cluster, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	conn, err := connect(ctx, c)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return "", err
	}
	return string(results[0].Rows[0][0]), nil
}

// keepCommitting adds the rows 1, 2 and so on, and counts those that were acknowledged. It returns after the first thousand.
func keepCommitting(t *testing.T, c *labtest.Cluster) (committed *atomic.Int64, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := connect(ctx, c)
	labtest.Must(t, err)
	committed, ended := new(atomic.Int64), make(chan struct{})
	go func() {
		defer close(ended)
		defer func() { _ = conn.Close(ctx) }()
		for n := int64(1); ctx.Err() == nil; n++ {
			// The update keeps old pages changing too.
			if _, err := conn.Exec(ctx, fmt.Sprintf("insert into ledger values (%d, repeat(md5('%[1]d'), 30)); update ledger set filler = filler where n = %d", n, n/2)).ReadAll(); err != nil {
				if ctx.Err() == nil {
					t.Errorf("commit %d: %v", n, err)
				}
				return
			}
			committed.Store(n)
			time.Sleep(2 * time.Millisecond)
		}
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	c.Eventually("a thousand rows are committed", func() error { return labtest.Same(committed.Load() >= 1000, true) })
	return committed, stop
}

// expectRows reads every row, so that a page with a wrong checksum fails it.
func expectRows(t *testing.T, c *labtest.Cluster, least int64) {
	t.Helper()
	c.Eventually(fmt.Sprintf("the database has the rows up to %d, and no gap", least), func() error {
		got, err := query(c, fmt.Sprintf("select count(*) = max(n) and max(n) >= %d from ledger where filler = repeat(md5(n::text), 30)", least))
		if err != nil {
			return err
		}
		return labtest.Same(got, "t")
	})
	rows, err := query(c, "select count(*) from ledger")
	labtest.Must(t, err)
	t.Logf("%d rows were committed before the backup, and %s are back", least, rows)
}
