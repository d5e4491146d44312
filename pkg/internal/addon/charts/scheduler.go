package charts

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// headStart is how long a chart has the machine to itself. One that takes longer mostly waits, for a hook or a server.
	headStart = 20 * time.Second
	// mostAtOnce bounds the memory that Helm takes.
	mostAtOnce = 3
	// checkEvery finds a release that was uninstalled. A check runs no Helm.
	checkEvery            = time.Minute
	firstRetry, lastRetry = 5 * time.Second, 5 * time.Minute
)

// Scheduler gives each chart its turns while the node leads.
type Scheduler struct {
	Leads      watch.View[bool]
	Config     watch.View[config.Config]
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Health     *health.Reporter
	Converge   func(context.Context, config.Config, config.Chart) error
	Tidy       func()
}

// turn is the last one of a release. The zero turn is that of one which has had none.
type turn struct {
	// config is the channel that came with the configuration, and so tells one from the next.
	config       <-chan struct{}
	began, ended time.Time
	running      bool
	failure      string
	// failures counts those in a row, with this configuration.
	failures int
}

func (t turn) due(config <-chan struct{}) time.Time {
	switch {
	case t.config != config:
		return time.Time{}
	case t.failures > 0:
		return t.ended.Add(min(firstRetry<<min(t.failures-1, 10), lastRetry))
	}
	return t.ended.Add(checkEvery)
}

// chooseNext returns the chart that has been due for longest, in the seed's order, or else how long to wait.
func chooseNext(now time.Time, charts []config.Chart, current <-chan struct{}, turns map[string]turn) (next *config.Chart, wait time.Duration) {
	var running int
	var free, due time.Time
	for _, t := range turns {
		if t.running {
			if running++; t.began.Add(headStart).After(free) {
				free = t.began.Add(headStart)
			}
		}
	}
	for i, chart := range charts {
		if t := turns[chart.Release()]; !t.running && (next == nil || t.due(current).Before(due)) {
			next, due = &charts[i], t.due(current)
		}
	}
	if next == nil || running >= mostAtOnce {
		return nil, time.Hour
	}
	if wait = max(free.Sub(now), due.Sub(now)); wait > 0 {
		return nil, wait
	}
	return next, 0
}

// isCurrent is false during a trial, and on a leader that has been off. That would take a release back to an old entry.
func isCurrent(status wire.ConfigStatus, order wire.ConfigOrder) bool {
	return status.Stage == wire.ConfigIdle && order.Digest != "" && status.Has == order.Digest
}

// Run stops Helm when the node loses the lead. A change to an entry waits for the turn that is under way.
func (s *Scheduler) Run(ctx context.Context) error {
	s.Tidy()
	return watch.While(ctx, s.Leads, func(leads bool) bool { return leads }, func(ctx context.Context) error {
		defer s.Health.Clear()
		s.lead(ctx)
		return nil
	})
}

func (s *Scheduler) lead(ctx context.Context) {
	var turns watch.Value[map[string]turn]
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		self, selfChanged := s.Self.Watch()
		assignment, assignmentChanged := s.Assignment.Watch()
		c, configChanged := s.Config.Watch()
		all, turnsChanged := turns.Watch()
		s.Health.Set(condition(c.Charts, all))
		if len(c.Charts) > 0 && !isCurrent(self.Config, assignment.Config) {
			watch.Wait(ctx, time.Hour, selfChanged, assignmentChanged, configChanged, turnsChanged)
			continue
		}
		chart, wait := chooseNext(time.Now(), c.Charts, configChanged, all)
		if chart == nil {
			watch.Wait(ctx, wait, configChanged, turnsChanged)
			continue
		}
		t := all[chart.Release()]
		if t.config != configChanged {
			t.failures = 0
		}
		t.config, t.began, t.running = configChanged, time.Now(), true
		watch.Put(&turns, chart.Release(), t)
		running.Go(func() {
			if err := s.Converge(ctx, c, *chart); err != nil {
				t.failure, t.failures = err.Error(), t.failures+1
			} else {
				t.failure, t.failures = "", 0
			}
			t.ended, t.running = time.Now(), false
			watch.Put(&turns, chart.Release(), t)
		})
	}
}

func condition(charts []config.Chart, turns map[string]turn) health.Condition {
	var causes []string
	for _, chart := range charts {
		if t := turns[chart.Release()]; t.failure != "" {
			causes = append(causes, fmt.Sprintf("%s: %.400s", chart.Release(), t.failure))
		}
	}
	const mostShown = 3
	if len(causes) == 0 {
		return health.Condition{}
	} else if len(causes) > mostShown {
		causes = append(causes[:mostShown], fmt.Sprintf("%d more", len(causes)-mostShown))
	}
	return health.Condition{
		Code:   health.ChartFailing,
		Cause:  health.Printable("cannot install or upgrade the release " + strings.Join(causes, "; nor ")),
		Remedy: "It is tried again, and the other charts go on. Correct it in the seed and run `nodeinit apply`, or give the cluster what it lacks.",
	}
}
