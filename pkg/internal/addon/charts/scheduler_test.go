package charts

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// leader runs a scheduler whose charts do what their names say.
type leader struct {
	t          *testing.T
	leads      watch.Value[bool]
	config     watch.Value[config.Config]
	self       watch.Value[wire.Report]
	assignment watch.Value[wire.Assignment]
	board      health.Board

	mu    sync.Mutex
	turns []string
}

func startLeader(t *testing.T, names ...string) *leader {
	l, began := &leader{t: t}, time.Now()
	l.leads.Set(true)
	l.has("first", "first", wire.ConfigIdle)
	l.seed(names...)
	s := &Scheduler{Leads: &l.leads, Config: &l.config, Self: &l.self, Assignment: &l.assignment, Health: l.board.Reporter(), Tidy: func() {}}
	s.Converge = func(ctx context.Context, _ config.Config, chart config.Chart) error {
		l.mu.Lock()
		l.turns = append(l.turns, fmt.Sprint(chart.Name, "@", time.Since(began).Seconds()))
		l.mu.Unlock()
		switch {
		case strings.HasPrefix(chart.Name, "hangs"):
			watch.Wait(ctx, 5*time.Minute)
			return errors.New("its hook timed out")
		case strings.HasPrefix(chart.Name, "fails"):
			return errors.New("it is broken")
		}
		watch.Wait(ctx, time.Second)
		return nil
	}
	watchtest.Run(t, s.Run)
	return l
}

func (l *leader) seed(names ...string) {
	var c config.Config
	for _, name := range names {
		c.Charts = append(c.Charts, config.Chart{Namespace: "ns", Name: name})
	}
	l.config.Set(c)
}

func (l *leader) has(digest, ordered string, stage wire.ConfigStage) {
	l.assignment.Set(wire.Assignment{Config: wire.ConfigOrder{Digest: ordered}})
	l.self.Set(wire.Report{Config: wire.ConfigStatus{Stage: stage, Has: digest}})
}

// expect lets time pass, and compares the turns that began in it.
func (l *leader) expect(d time.Duration, want string) {
	l.t.Helper()
	watchtest.Pass(d)
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := strings.Join(l.turns, " "); got != want {
		l.t.Fatalf("the turns are %q, want %q", got, want)
	}
	l.turns = nil
}

func TestABadChartHoldsNoOtherUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLeader(t, "fails", "a", "hangs", "b")
		l.expect(time.Minute, "fails@0 a@0 hangs@1 b@21 fails@22 fails@32 fails@52")
		watchtest.Expect(t, &l.board, health.ChartFailing, "the release ns/fails: it is broken")

		l.seed("a", "hangs")
		l.expect(time.Second, "a@60")
		watchtest.Expect(t, &l.board, "", "")
		l.expect(4*time.Minute, "a@121 a@182 a@243 hangs@301")
		watchtest.Expect(t, &l.board, health.ChartFailing, "ns/hangs: its hook timed out")
	})
}

func TestOnlyThreeRunAtOnceAndAllStopWithTheLead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLeader(t, "hangs1", "hangs2", "hangs3", "fails")
		l.expect(5*time.Minute, "hangs1@0 hangs2@20 hangs3@40 fails@300")
		watchtest.Expect(t, &l.board, health.ChartFailing, "ns/hangs1: its hook timed out; nor ns/fails: it is broken")
		l.leads.Set(false)
		l.expect(time.Second, "")
		watchtest.Expect(t, &l.board, "", "")
		l.leads.Set(true)
		l.expect(time.Second, "hangs1@301")
	})
}

func TestALeaderWaitsUntilItHasTheClustersConfiguration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := startLeader(t)
		l.has("", "", wire.ConfigIdle)
		l.seed("a")
		l.expect(time.Minute, "")
		l.has("old", "new", wire.ConfigIdle)
		l.expect(time.Minute, "")
		l.has("old", "old", wire.ConfigTrial)
		l.expect(time.Minute, "")
		l.has("old", "old", wire.ConfigIdle)
		l.expect(time.Second, "a@180")
	})
}
