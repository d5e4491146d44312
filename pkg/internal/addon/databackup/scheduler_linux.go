package databackup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/plain"
	"github.com/nodeinit/nodeinit/pkg/internal/backup/repository"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// lookPeriod is how soon a new claim shows in the status.
	lookPeriod = 30 * time.Second
	// surveyPeriod is how often the places are read while nothing is due.
	surveyPeriod          = time.Hour
	firstRetry, lastRetry = 5 * time.Second, 10 * time.Minute
	// costlyRetry is longer, for when each try fills the place again, or pauses the volume's containers.
	costlyRetry = 6 * time.Hour
)

// scheduler takes the scheduled backups, one at a time.
type scheduler struct {
	*coordinator
	failing, old *health.Reporter

	uncopied watch.Value[[]api.Uncopied]
	// state guards the next three, which the loop that reports shares with the one that works.
	state    sync.Mutex
	seen     view
	surveyed time.Time
	failures map[string]error
}

// retry is when an item that has failed is tried again.
type retry struct {
	backoff wait.Backoff
	at      time.Time
}

func (r *retry) pauseAfter(err error, every time.Duration) time.Duration {
	pause := r.backoff.Step()
	if errors.Is(err, repository.ErrFull) || plain.IsChanged(err) {
		return min(costlyRetry, every)
	}
	return pause
}

func (s *scheduler) describe(status *api.Status) { status.Uncopied = s.uncopied.Get() }

var ageMetric = metrics.NewGauge("volume_backup_age_seconds", "The longest that any volume has gone without a backup, on the leader.")

func (s *scheduler) metrics(out *metrics.Scrape) {
	s.state.Lock()
	surveyed := !s.surveyed.IsZero()
	s.state.Unlock()
	if age, found := s.view().longestUnprotected(); found && surveyed {
		out.Set(ageMetric, age.Seconds())
	}
}

func (s *scheduler) view() view {
	s.state.Lock()
	defer s.state.Unlock()
	v := s.seen
	v.now, v.policy, v.nameOf = time.Now(), s.Config.Get().Backup, func(of subject) string { return of.repositoryName(s.Keys) }
	return v
}

// change edits the state, and reports what follows from it.
func (s *scheduler) change(edit func()) {
	s.state.Lock()
	edit()
	failures, surveyed := maps.Clone(s.failures), !s.surveyed.IsZero()
	s.state.Unlock()
	if v := s.view(); surveyed {
		s.uncopied.Set(v.uncopied(failures))
		s.failing.Set(v.failing(failures))
		s.old.Set(v.old())
	}
}

func (s *scheduler) period() time.Duration {
	if every := s.Config.Get().Backup.Every; every > 0 {
		return min(lookPeriod, every/5)
	}
	return lookPeriod
}

// lead reports from a loop of its own, since one backup can take hours.
func (s *scheduler) lead(ctx context.Context, _ *leader.Term) error {
	s.change(func() { s.seen, s.surveyed, s.failures = view{began: time.Now()}, time.Time{}, map[string]error{} })
	defer s.change(func() { s.seen = view{} })
	var working sync.WaitGroup
	defer working.Wait()
	var looks watch.Value[int]
	working.Go(func() {
		for retries := (map[string]*retry{}); ; {
			count, looked := looks.Watch()
			if count > 0 {
				s.round(ctx, retries)
			}
			if !watch.Wait(ctx, surveyPeriod, looked) {
				return
			}
		}
	})
	// Until the nodes have checked in with a new leader, they and their copies seem to be gone.
	for live := watch.Wait(ctx, 2*wire.CheckInHold); live; {
		_, configured := s.Config.Watch()
		if items, nodes, err := s.look(ctx); err == nil {
			s.change(func() { s.seen.items, s.seen.nodes = items, nodes })
			looks.Update(func(n *int) { *n++ })
		}
		live = watch.Wait(ctx, s.period(), configured)
	}
	return nil
}

func (s *scheduler) round(ctx context.Context, retries map[string]*retry) {
	due := func(v view, it item) bool {
		return v.isDue(it) && !v.isAlone(it) && (retries[it.key()] == nil || v.now.After(retries[it.key()].at))
	}
	v := s.view()
	s.state.Lock()
	fresh := time.Since(s.surveyed) < surveyPeriod
	s.state.Unlock()
	ending := func(l located) bool { return v.fateOf(l) != stays }
	if fresh && !slices.ContainsFunc(v.items, func(it item) bool { return due(v, it) }) && !slices.ContainsFunc(v.repositories, ending) {
		return
	}
	found := s.survey(ctx, v.nodes)
	v.survey, v.now = found, time.Now()
	s.change(func() {
		s.seen.survey, s.surveyed = found, v.now
		forgetNeedless(v, s.failures, retries)
	})
	for _, it := range v.items {
		// An earlier one may have taken hours.
		now := s.view()
		i := slices.IndexFunc(now.items, func(other item) bool { return other.key() == it.key() })
		if i < 0 || !due(now, now.items[i]) {
			continue
		}
		err := s.take(ctx, now, now.items[i])
		if ctx.Err() != nil {
			return
		}
		s.change(func() { s.failures[it.key()] = err })
		if err == nil {
			delete(retries, it.key())
			continue
		}
		slog.Warn("cannot take a backup", "of", it.String(), "error", err)
		if retries[it.key()] == nil {
			retries[it.key()] = &retry{backoff: watch.Backoff(firstRetry, min(lastRetry, now.policy.Every))}
		}
		retries[it.key()].at = time.Now().Add(retries[it.key()].pauseAfter(err, now.policy.Every))
	}
	s.tidy(ctx)
}

// forgetNeedless drops the failures of backups that only seemed due, because their place could not be read.
// No later try would clear them before the next period.
func forgetNeedless(v view, failures map[string]error, retries map[string]*retry) {
	for _, it := range v.items {
		if v.isUpToDate(it) && !errors.Is(failures[it.key()], errNotPruned) {
			delete(failures, it.key())
			delete(retries, it.key())
		}
	}
}

func (s *scheduler) take(ctx context.Context, v view, it item) error {
	var full error
	if l, exists := v.current(it); exists {
		if full = s.takeInto(ctx, v, it, l); !errors.Is(full, repository.ErrFull) {
			return full
		}
		v.places = slices.DeleteFunc(slices.Clone(v.places), func(p place) bool { return p.name == l.place.name && p.path == l.place.path })
	}
	size, err := s.sizeOf(ctx, v, it)
	if err != nil {
		return err
	}
	in, err := v.choosePlace(it, size)
	if err != nil {
		return cmp.Or(full, err)
	}
	l := s.newRepository(it.subject, in)
	if i := slices.IndexFunc(v.repositories, l.is); i >= 0 {
		l = v.repositories[i]
	} else if err := l.begin(ctx, s.Keys); err != nil {
		return fmt.Errorf("%s: %w", in.name, err)
	}
	return s.takeInto(ctx, v, it, l)
}

func (s *scheduler) takeInto(ctx context.Context, v view, it item, l located) error {
	l, err := s.backUp(ctx, it, l, v.policy.Keep, func(rpc.Progress) {})
	if err == nil {
		s.Leader.Record("backed up the "+it.String()+" to "+l.place.name, "it was due")
	}
	// What the try has left would keep the place full, and so would copies beyond a keep that was lowered.
	if errors.Is(err, repository.ErrFull) && len(l.Snapshots) == 0 && l.remove(ctx, s.Keys) == nil {
		s.change(func() { s.seen.survey = s.seen.without(l) })
		return err
	} else if errors.Is(err, repository.ErrFull) && len(l.Snapshots) > 0 {
		l.Snapshots = l.Snapshots[max(0, len(l.Snapshots)-v.policy.Keep):]
		if l.save(ctx, s.Keys) == nil {
			_ = s.prune(ctx, it, l, true) // The failure that counts is the first.
		}
	}
	s.change(func() { s.seen.survey = s.seen.with(l) })
	return err
}

// sizeOf is zero where it does not matter, and for an image, whose size no node reports.
func (s *scheduler) sizeOf(ctx context.Context, v view, it item) (int64, error) {
	node, live := liveNode(v.nodes, it.source())
	if !live {
		return 0, fmt.Errorf("%s does not answer", it.source())
	}
	if v.policy.S3 != nil || it.Folder == "" {
		return 0, nil
	}
	volumes, err := s.volumesOn(ctx, node, it.Folder)
	var size int64
	for _, volume := range volumes {
		size = max(size, volume.Bytes)
	}
	return size, err
}

// tidy lets the repositories go that have had their time.
func (s *scheduler) tidy(ctx context.Context) {
	for _, l := range s.view().repositories {
		var err error
		switch v := s.view(); v.fateOf(l) {
		case missed:
			l.Missed, l.MissedAt = l.Missed+1, v.now.UTC()
			err = l.save(ctx, s.Keys)
			s.change(func() { s.seen.survey = s.seen.with(l) })
		case expires:
			slog.Info("deleting old backups", "of", l.String(), "place", l.place.name)
			err = s.expire(ctx, l)
			s.change(func() { s.seen.survey = s.seen.without(l) })
		case stays:
		}
		if err != nil && ctx.Err() == nil { // The next survey finds it again.
			slog.Warn("cannot delete old backups", "of", l.String(), "place", l.place.name, "error", err)
		}
	}
}

func (s *scheduler) expire(ctx context.Context, l located) error {
	release, err := s.reserve(ctx, l)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	return l.remove(ctx, s.Keys)
}
