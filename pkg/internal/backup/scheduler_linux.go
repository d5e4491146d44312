package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/net/outbound"
)

const (
	maxPoll     = 5 * time.Second
	takeTimeout = 30 * time.Minute
)

// Scheduler takes backups while the node is a voter, and uploads them while it leads.
type Scheduler struct {
	Dir    string
	Policy config.Backup
	Proxy  outbound.Proxy
	// Cluster starts each backup's name. Files and objects with other names are left alone.
	Cluster string
	// Take writes one archive.
	Take func(context.Context, io.Writer) error
	// Voting and Leading are polled, from several goroutines.
	Voting, Leading func() bool
	Health          *health.Reporter
	// TakenAt, if set, gets the time of the newest backup on the monotonic clock. It is zero unless the node votes and has one.
	TakenAt *watch.Value[time.Time]

	// Tests replace these.
	wallClock func() time.Time
	measure   func(dir string) (space, error)
	remote    bucket

	// takenAsLeader is the name of the last backup that this node took while it led.
	takenAsLeader watch.Value[string]

	mu                     sync.Mutex
	diskTrouble, s3Trouble health.Condition
}

// Run keeps the schedule until ctx ends. Failures become a condition and are retried.
func (s *Scheduler) Run(ctx context.Context) error {
	if s.Policy.Every <= 0 {
		<-ctx.Done()
		return nil
	}
	if s.wallClock == nil {
		s.wallClock = time.Now
	}
	if s.measure == nil {
		s.measure = measureDisk
	}
	s.TakenAt = cmp.Or(s.TakenAt, new(watch.Value[time.Time]))
	defer s.TakenAt.Set(time.Time{})
	disk := folder{dir: s.Dir, cluster: s.Cluster, measure: s.measure}
	// Uploads have their own goroutine, so that a bucket that hangs delays no backup.
	var uploads sync.WaitGroup
	if s.Policy.S3 != nil {
		uploads.Go(func() { s.keepUploading(ctx, disk) })
	}
	s.keepTaking(ctx, disk)
	uploads.Wait()
	s.report(&s.diskTrouble, health.Condition{})
	s.report(&s.s3Trouble, health.Condition{})
	return nil
}

func (s *Scheduler) poll() time.Duration { return min(maxPoll, s.Policy.Every/10) }

func (s *Scheduler) keepTaking(ctx context.Context, disk folder) {
	age := startStopwatch(s.Dir)
	defer age.save()
	var votingSince time.Time
	var retry backoff
	for live := true; live; live = watch.Wait(ctx, s.poll()) {
		if !s.Voting() {
			votingSince, retry = time.Time{}, backoff{}
			s.TakenAt.Set(time.Time{})
			s.report(&s.diskTrouble, health.Condition{})
			continue
		}
		if votingSince.IsZero() {
			votingSince = time.Now()
		}
		if retry.waiting() {
			continue
		}
		local, err := disk.list()
		if err == nil {
			now := view{now: s.wallClock(), voting: time.Since(votingSince), local: local, running: age.running(local)}
			if len(local) > 0 {
				s.TakenAt.Set(time.Now().Add(-now.age()))
			}
			// Pruning comes first too, so that a lowered keep makes room.
			err = disk.prune(s.Policy.Keep)
			if untilDue(now, s.Policy.Every) == 0 {
				err = s.take(ctx, disk, newest(local), age)
			}
		}
		if ctx.Err() == nil {
			retry.note(err, s.Policy.Every)
			s.report(&s.diskTrouble, diskCondition(s.Dir, err))
		}
	}
}

func (s *Scheduler) take(ctx context.Context, disk folder, previous entry, age *stopwatch) error {
	ctx, cancel := context.WithTimeout(ctx, takeTimeout)
	defer cancel()
	made := entry{cluster: s.Cluster, sequence: previous.sequence + 1, id: rand.Uint32()}
	err := disk.add(previous, func(w io.Writer) error { return s.Take(ctx, w) }, func() entry {
		made.taken = s.wallClock()
		if s.Leading() {
			s.takenAsLeader.Set(made.name())
		}
		return made
	})
	if err != nil {
		return err
	}
	slog.Info("took a backup", "file", disk.path(made))
	age.running([]entry{made})
	return disk.prune(s.Policy.Keep)
}

func diskCondition(dir string, err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	remedy := "It is tried again. If this lasts, check etcd and the disk with `nodeinit doctor`."
	if errors.Is(err, errNoRoom) || errors.Is(err, syscall.ENOSPC) {
		remedy = "Free some room on the data partition, or lower backup.keep in the seed."
	}
	return health.Condition{Code: health.BackupFailing, Cause: fmt.Sprintf("cannot keep backups in %s: %v", dir, err), Remedy: remedy}
}

// report stores one of the two troubles and shows the graver.
func (s *Scheduler) report(trouble *health.Condition, condition health.Condition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*trouble = condition
	s.Health.Set(cmp.Or(s.diskTrouble, s.s3Trouble))
}

// backoff spaces out attempts that keep failing.
type backoff struct {
	failures int
	until    time.Time
}

func (b *backoff) waiting() bool { return time.Now().Before(b.until) }

func (b *backoff) note(err error, every time.Duration) {
	if err == nil {
		*b = backoff{}
		return
	}
	b.failures++
	b.until = time.Now().Add(retryAfter(b.failures, every))
}
