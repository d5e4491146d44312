//go:build e2e && linux

package data

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	database = "default/data-db-0"
	bootID   = "/proc/sys/kernel/random/boot_id"
	// enterPod makes a shell one of the database's processes, in its volume. It is for systemd-run, which halves the dollars.
	enterPod = `pid=$(pgrep -o postgres); echo $$$$ >/sys/fs/cgroup$(cut -d: -f3 /proc/$pid/cgroup)/cgroup.procs; cd /proc/$pid/root/data; `
)

// ledger commits the rows 1, 2 and so on from outside the cluster, through every fault.
type ledger struct{ acknowledged atomic.Int64 }

func keepLedger(t *testing.T, c *labtest.Cluster) *ledger {
	ctx, cancel := context.WithCancel(context.Background())
	l, ended := new(ledger), make(chan struct{})
	go func() {
		defer close(ended)
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			l.commit(ctx, c)
		}
	}()
	t.Cleanup(func() { cancel(); <-ended })
	return l
}

// commit goes on until the connection fails. A row whose commit was not acknowledged may be there, and is tried again.
func (l *ledger) commit(ctx context.Context, c *labtest.Cluster) {
	const patience = 3 * time.Second
	dialing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := connect(dialing, c)
	if err != nil {
		return
	}
	defer func() { _ = conn.Conn().Close() }()
	for err == nil {
		n := l.acknowledged.Load() + 1
		waiting, cancel := context.WithTimeout(ctx, patience)
		_, err = conn.Exec(waiting, fmt.Sprintf("insert into ledger values (%d, repeat(md5('%[1]d'), 30)) on conflict (n) do update set filler = excluded.filler", n)).ReadAll()
		if cancel(); err == nil {
			l.acknowledged.Store(n)
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// expectAll waits for further commits, and then for every one that was ever acknowledged.
func (l *ledger) expectAll(t *testing.T, c *labtest.Cluster) {
	t.Helper()
	before := l.acknowledged.Load()
	c.Eventually("the database takes commits", func() error { return labtest.Same(l.acknowledged.Load() > before+20, true) })
	last := l.acknowledged.Load()
	var rows string
	c.Eventually("the database answers", func() (err error) {
		rows, err = query(c, fmt.Sprintf("select count(*) from ledger where n <= %d and filler = repeat(md5(n::text), 30)", last))
		return err
	})
	labtest.Equal(t, "the rows", rows, strconv.FormatInt(last, 10))
	t.Logf("all %d acknowledged commits are there", last)
}

// waitTakeover logs the parts of a failover.
func waitTakeover(t *testing.T, c *labtest.Cluster, l *ledger, heir string, began time.Time) {
	t.Helper()
	c.WaitStatus("the old copy is outdated", func(s api.Status) error {
		return labtest.Same(len(s.Mirrors) == 1 && s.Mirrors[0].Copies[0].Current != s.Mirrors[0].Copies[1].Current, true)
	})
	detected := time.Since(began)
	c.WaitExec(heir, "grep ro:Primary /proc/drbd")
	promoted, before := time.Since(began), l.acknowledged.Load()
	c.Eventually("the next commit", func() error { return labtest.Same(l.acknowledged.Load() > before, true) })
	t.Logf("the loss was recorded after %.0f s, the other copy promoted after %.0f s, and the next commit made after %.0f s", detected.Seconds(), promoted.Seconds(), time.Since(began).Seconds())
}

// keepFlushing has a flush under way at most moments, for as long as the pod runs.
func keepFlushing(c *labtest.Cluster, node string) {
	c.Exec(node, "systemd-run", "sh", "-c", enterPod+`touch flushed; while sync --data $(yes flushed | head -n 100); do touch /run/flushed; done`)
}

func TestAMirroredDatabaseKeepsEveryAcknowledgedCommit(t *testing.T) {
	bundle := filepath.Join(labtest.Need(t, "NODEINIT_RELEASES"), "b/dist/nodeinit-"+runtime.GOARCH+".bundle")
	c, vms := upWithHolders(t)
	startDatabaseOf(c, "mirrored")
	l := keepLedger(t, c)
	l.expectAll(t, c)

	labtest.Step(t, c, "its machine loses power", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, database)
		c.Off(user)
		waitTakeover(t, c, l, other, time.Now())
		l.expectAll(t, c)
		c.On(lab.NewAddress, user)
		sides(c, database)
		received, _ := strconv.Atoi(c.Exec(user, "sh", "-c", `grep -o ' nr:[0-9]*' /proc/drbd | cut -d: -f2`))
		if t.Logf("the copy that returned has received %d MiB", received>>10); received>>10 > 500 {
			t.Error("that is far more than has changed")
		}
	})

	labtest.Step(t, c, "its machine is cut off", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, database)
		// This writer is in the pod, so that no network is between it and the copy. It notes each write that has ended.
		c.Exec(user, "systemd-run", "sh", "-c", enterPod+
			`for n in $(seq 9999); do echo $n | dd of=witness oflag=dsync conv=notrunc status=none || exit; echo $n >/run/witness; sleep 0.2; done`)
		c.WaitExec(user, "[ $(cat /run/witness) -gt 3 ]")
		c.Cut(user)
		waitTakeover(t, c, l, other, time.Now())
		labtest.Contains(t, "the old primary", c.Exec(user, "cat", "/proc/drbd"), "ro:Primary/Unknown ds:UpToDate/DUnknown C s")
		c.Heal(user)
		sides(c, database)
		l.expectAll(t, c)
		ended, _ := strconv.Atoi(c.Exec(user, "cat", "/run/witness"))
		kept, _ := strconv.Atoi(strings.TrimSpace(c.Kubectl("exec", "db-0", "-c", "main", "--", "sh", "-c", "read n </data/witness; echo $n")))
		if ended == 0 || kept < ended {
			t.Errorf("the machine that was cut off acknowledged write %d, and the volume has %d", ended, kept)
		}
	})

	labtest.Step(t, c, "the other holder dies, and is flashed again", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, database)
		c.Off(other)
		waitMirror(c, database, api.MirrorOneCopy)
		l.expectAll(t, c)
		c.Reflash(other)
		waitMirror(c, database, api.MirrorCatchingUp)
		sides(c, database)
		c.WaitReady()
		c.Off(user)
		waitTakeover(t, c, l, other, time.Now())
		l.expectAll(t, c)
		c.On(lab.SameAddress, user)
	})

	labtest.Step(t, c, "a disk fails", func(t *testing.T, c *labtest.Cluster) {
		// DRBD does the same after an error.
		const fail = "drbdsetup detach 0 --force"
		user, other := sides(c, database)
		keepFlushing(c, user)
		boot := c.Exec(user, "cat", bootID)
		for range 3 {
			c.Exec(other, "sh", "-c", fail)
			waitMirror(c, database, api.MirrorOneCopy)
			l.expectAll(t, c)
			sides(c, database)
			c.WaitExec(user, "rm -f /run/flushed; sleep 2; test -e /run/flushed")
		}
		labtest.Equal(t, "the boot", c.Exec(user, "cat", bootID), boot)
		c.Exec(user, "sh", "-c", fail)
		c.WaitExec(other, "grep ro:Primary /proc/drbd")
		l.expectAll(t, c)
	})

	labtest.Step(t, c, "the kernel loses a flush", func(t *testing.T, c *labtest.Cluster) {
		user, _ := sides(c, database)
		keepFlushing(c, user)
		boot := c.Exec(user, "cat", bootID)
		// The daemon thaws it again.
		c.WaitExec(user, `drbdsetup suspend-io 0; sleep 5; grep ' C r' /proc/drbd && grep suspended /sys/kernel/debug/drbd/resources/*/volumes/0/oldest_requests`)
		began := time.Now()
		c.Timeout = 15 * time.Minute
		c.WaitExec(user, "! grep -x "+boot+" "+bootID)
		l.expectAll(t, c)
		t.Logf("the database was back after %.0f s", time.Since(began).Seconds())
	})

	labtest.Step(t, c, "the control plane is down", func(_ *testing.T, c *labtest.Cluster) {
		user, _ := sides(c, database)
		c.Off("n1")
		c.Consistently("synced writes end", 30*time.Second, func() error {
			_, err := c.TryExec(user, "sh", "-c", "timeout 20 dd if=/dev/zero of=$(echo /run/nodeinit-mirrors/*/mount)/probe bs=4k count=1 oflag=dsync")
			return err
		})
		c.On(lab.SameAddress, "n1")
		l.expectAll(t, c)
	})

	labtest.Step(t, c, "all lose power", func(t *testing.T, c *labtest.Cluster) {
		sides(c, database)
		c.Off(append(vms, "n1")...)
		c.On(lab.NewAddress, append(vms, "n1")...)
		l.expectAll(t, c)
		sides(c, database)
	})

	labtest.Step(t, c, "an upgrade passes under it", func(t *testing.T, c *labtest.Cluster) {
		c.WaitReady()
		c.Timeout = 30 * time.Minute
		t.Log(c.Exec(lab.Client, "sh", "-c", `nodeinit upgrade "$0" --yes 2>&1`, bundle))
		for _, vm := range vms {
			labtest.Equal(t, "the version of "+vm, c.Node(vm).Version, "b")
		}
		l.expectAll(t, c)
		sides(c, database)
	})
}
