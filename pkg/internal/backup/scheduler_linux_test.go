package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// machine is a voter whose backups hold their number: "1", "2" and so on.
type machine struct {
	t                         *testing.T
	dir                       string
	policy                    config.Backup
	remote                    bucket
	board                     health.Board
	voting, leading, etcdDown atomic.Bool
	taken, clockError, free   atomic.Int64
	off                       func()
	takenAt                   watch.Value[time.Time]
}

func newMachine(t *testing.T, policy config.Backup) *machine {
	m := &machine{t: t, dir: filepath.Join(t.TempDir(), "backups"), policy: policy}
	m.voting.Store(true)
	m.free.Store(1 << 30)
	return m
}

func (m *machine) on() *machine {
	s := &Scheduler{
		Dir: m.dir, Policy: m.policy, Cluster: "home", Voting: m.voting.Load, Leading: m.leading.Load, Health: m.board.Reporter(), TakenAt: &m.takenAt,
		Take: func(_ context.Context, w io.Writer) error {
			if _, err := fmt.Fprint(w, m.taken.Load()+1); err != nil {
				return err
			}
			if m.etcdDown.Load() {
				return errors.New("etcd went away")
			}
			m.taken.Add(1)
			return nil
		},
		wallClock: func() time.Time { return time.Now().Add(time.Duration(m.clockError.Load())) },
		measure:   func(string) (space, error) { return space{total: 1 << 30, free: m.free.Load()}, nil },
		remote:    m.remote,
	}
	ctx, cancel := context.WithCancel(m.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Run(ctx); err != nil {
			m.t.Error(err)
		}
	}()
	m.off = func() { cancel(); <-done }
	m.t.Cleanup(m.off)
	return m
}

// pass moves the bubble's clock.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// contents returns what a folder's files hold, in the order of their names.
func contents(t *testing.T, dir string) string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.backup"))
	must(t, err)
	var all []string
	for _, path := range paths {
		content, _ := os.ReadFile(path) // A folder, or a file that was just pruned, shows as empty.
		all = append(all, string(content))
	}
	return strings.Join(all, " ")
}

func (m *machine) expectOnDisk(want string) {
	m.t.Helper()
	if got := contents(m.t, m.dir); got != want {
		m.t.Fatalf("the disk has %q, want %q", got, want)
	}
}

func (m *machine) trouble() string {
	conditions, _ := m.board.Watch()
	if len(conditions) == 0 {
		return ""
	}
	return fmt.Sprint(conditions)
}

func (m *machine) expectTrouble(want string) {
	m.t.Helper()
	if got := m.trouble(); (got == "") != (want == "") || !strings.Contains(got, want) {
		m.t.Fatalf("the conditions are %q, want %q", got, want)
	}
}

var hourly = config.Backup{Every: time.Hour, Keep: 3}

func TestVoterKeepsTheLatestBackups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, hourly)
		m.voting.Store(false)
		m.on()
		pass(2 * time.Hour)
		m.voting.Store(true)
		pass(55 * time.Second)
		m.expectOnDisk("")
		pass(15 * time.Second)
		m.expectOnDisk("1")
		pass(4 * time.Hour)
		m.expectOnDisk("3 4 5")
		m.expectTrouble("")
		files, err := os.ReadDir(m.dir)
		must(t, err)
		for _, file := range files {
			if info, err := file.Info(); err != nil || info.Mode() != 0o600 {
				t.Errorf("%v, %v", info, err)
			}
		}
		m.voting.Store(false)
		pass(2 * time.Hour)
		m.expectOnDisk("3 4 5")
	})
}

func TestTheAgeGrowsWhileBackupsFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, config.Backup{Every: time.Hour, Keep: 2}).on()
		defer m.off()
		pass(30 * time.Minute)
		m.etcdDown.Store(true)
		pass(150*time.Minute + settleTime)
		if age := time.Since(m.takenAt.Get()).Round(time.Minute); age != 3*time.Hour {
			t.Errorf("the age is %s", age)
		}
		m.voting.Store(false)
		if pass(time.Minute); !m.takenAt.Get().IsZero() {
			t.Error("a node that no longer votes still tells an age")
		}
	})
}

func TestOffTakesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, config.Backup{Keep: 7}).on()
		pass(3 * day)
		m.expectOnDisk("")
	})
}

func TestRebootsAddNoBackupAndLoseNone(t *testing.T) {
	for _, reset := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine(t, hourly)
			for range 36 {
				if reset {
					m.clockError.Store(int64(-time.Since(time.Unix(0, 0))))
				}
				m.on()
				pass(7 * time.Minute)
				m.off()
			}
			m.expectOnDisk("3 4 5")
		})
	}
}

func TestRunningTimeSurvivesAPowerCut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, hourly).on()
		pass(45 * time.Minute)
		after := newMachine(t, hourly)
		must(t, os.CopyFS(after.dir, os.DirFS(m.dir)))
		must(t, os.WriteFile(filepath.Join(after.dir, ".partial.backup"), []byte("torn"), 0o600))
		after.taken.Store(1)
		after.clockError.Store(int64(-decade))
		after.on()
		pass(15 * time.Minute)
		after.expectOnDisk("torn 1")
		pass(saveInterval)
		after.expectOnDisk("1 2")
	})
}

func TestStoredSchedules(t *testing.T) {
	const name = "home-0000000001-20360101T000000Z-00c0ffee.backup"
	const data = `"data":{"backup":"` + name + `","running":3000000000000}}`
	for _, c := range []struct {
		stored, want string
		kept         bool
	}{{`{"format":1,` + data, "0 1", false}, {`{"format":2,` + data, "0", true}, {"garbage", "0", false}} {
		synctest.Test(t, func(t *testing.T) {
			m := newMachine(t, hourly)
			path := filepath.Join(m.dir, ".schedule.json")
			must(t, errors.Join(os.Mkdir(m.dir, 0o700), os.WriteFile(path, []byte(c.stored), 0o600), os.WriteFile(filepath.Join(m.dir, name), []byte("0"), 0o600)))
			m.on()
			pass(11 * time.Minute)
			m.expectOnDisk(c.want)
			if now, err := os.ReadFile(path); err != nil || (string(now) == c.stored) != c.kept {
				t.Errorf("%s became %s, %v", c.stored, now, err)
			}
		})
	}
}

func TestOrderSurvivesClockJumps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, hourly).on()
		pass(10 * time.Minute)
		m.clockError.Store(int64(decade))
		pass(10 * time.Minute)
		m.expectOnDisk("1 2") // This looks like ten years switched off.
		m.clockError.Store(int64(-decade))
		pass(45 * time.Minute)
		m.expectOnDisk("1 2")
		pass(2 * time.Hour)
		m.expectOnDisk("2 3 4")
	})
}

func TestFailuresCostNoBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, config.Backup{Every: time.Hour, Keep: 1}).on()
		pass(2 * time.Minute)
		m.etcdDown.Store(true)
		pass(3 * time.Hour)
		m.expectOnDisk("1")
		m.expectTrouble("etcd went away")

		m.etcdDown.Store(false)
		m.free.Store(minReserve)
		pass(3 * time.Hour)
		m.expectOnDisk("1")
		m.expectTrouble("BackupFailing cannot keep backups in " + m.dir + ": the disk is too full: backups leave 256 MiB free Free some room")

		m.free.Store(1 << 30)
		pass(maxRetry)
		m.expectOnDisk("2")
		m.expectTrouble("")
	})
}

func TestLoweringKeepMakesRoomAndSparesForeignFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, hourly).on()
		pass(150 * time.Minute)
		m.off()
		for _, name := range []string{"a.backup", "away-0000000001-20260101T000000Z-00c0ffee.backup"} {
			must(t, os.WriteFile(filepath.Join(m.dir, name), []byte("mine"), 0o600))
		}
		m.policy.Keep = 1
		m.free.Store(0)
		m.on()
		pass(time.Hour)
		m.expectOnDisk("mine mine 3")
	})
}

func TestUnfinishedBackupLeavesNothing(t *testing.T) {
	var written int64
	disk := folder{dir: t.TempDir(), cluster: "home", measure: func(string) (space, error) { return space{free: minReserve + 10 - written}, nil }}
	for want, write := range map[string]func(io.Writer) error{
		"empty": func(io.Writer) error { return nil },
		"too full": func(w io.Writer) error {
			for range 100 {
				n, _ := w.Write([]byte("1234")) // Even a writer that hides the error must not succeed.
				written += int64(n)
			}
			return nil
		},
	} {
		err := disk.add(entry{}, write, func() entry { return entry{cluster: "home"} })
		if left, _ := os.ReadDir(disk.dir); err == nil || !strings.Contains(err.Error(), want) || len(left) > 0 || written > 10 {
			t.Errorf("%s: got %v and %v after %d bytes", want, err, left, written)
		}
	}
}

func TestMeasureDisk(t *testing.T) {
	if disk, err := measureDisk(t.TempDir()); err != nil || disk.free <= 0 || disk.free > disk.total {
		t.Errorf("got %+v, %v", disk, err)
	}
}

// flakyBucket is a folder that can misbehave in the bubble's time.
type flakyBucket struct {
	dir                         string
	hangs, refuses, losesAnswer atomic.Bool
}

func (b *flakyBucket) Files(ctx context.Context, _ string) (names []repository.Entry, err error) {
	if b.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	files, err := os.ReadDir(b.dir)
	for _, file := range files {
		names = append(names, repository.Entry{Name: file.Name()})
	}
	return names, err
}

func (b *flakyBucket) Put(_ context.Context, name string, content io.Reader, _ int64) error {
	if b.refuses.Load() {
		return errors.New("over quota")
	}
	data, err := io.ReadAll(content)
	if b.losesAnswer.Swap(false) {
		err = errors.New("connection reset")
	}
	return errors.Join(err, os.WriteFile(filepath.Join(b.dir, name), data, 0o600))
}

func (b *flakyBucket) Delete(_ context.Context, name string) error {
	return os.Remove(filepath.Join(b.dir, name))
}

func (b *flakyBucket) expect(t *testing.T, want string) {
	t.Helper()
	if got := contents(t, b.dir); got != want {
		t.Fatalf("the bucket has %q, want %q", got, want)
	}
}

func (b *flakyBucket) voter(t *testing.T) *machine {
	m := newMachine(t, hourly)
	m.policy.S3, m.remote = &config.S3{Bucket: "backups", AccessKey: "access-key", SecretKey: "secret-key"}, b
	return m.on()
}

func TestBucketOutageStopsNoLocalBackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &flakyBucket{dir: t.TempDir()}
		b.losesAnswer.Store(true)
		m := b.voter(t)
		m.leading.Store(true)
		pass(150 * time.Minute)
		b.expect(t, "1 2 3")

		b.refuses.Store(true)
		pass(time.Hour)
		m.expectTrouble("over quota")
		b.hangs.Store(true)
		pass(2 * time.Hour)
		m.expectTrouble("deadline exceeded")
		m.expectOnDisk("4 5 6")
		b.expect(t, "1 2 3")

		b.refuses.Store(false)
		b.hangs.Store(false)
		pass(uploadTimeout + maxRetry + maxPoll)
		b.expect(t, "2 3 6")
		m.expectTrouble("")
	})
}

func TestChangesOfLeaderLeaveOneUploadAPeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &flakyBucket{dir: t.TempDir()}
		one, two := b.voter(t), b.voter(t)
		two.taken.Store(100)
		lead := func(leader *machine, d time.Duration) {
			one.leading.Store(leader == one)
			two.leading.Store(leader == two)
			pass(d)
		}
		lead(nil, 5*time.Minute)
		b.expect(t, "")
		for range 3 {
			lead(one, 5*time.Minute)
			lead(two, 5*time.Minute)
		}
		b.expect(t, "1")
		lead(two, time.Hour)
		b.expect(t, "1 102")

		b.refuses.Store(true)
		lead(two, time.Hour)
		two.expectTrouble("over quota")
		b.refuses.Store(false)
		two.leading.Store(false)
		pass(time.Minute)
		lead(one, time.Minute)
		b.expect(t, "1 102 3")
		two.expectTrouble("")
	})
}
