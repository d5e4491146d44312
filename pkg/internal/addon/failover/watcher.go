package failover

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// overdueAfter is a second more than a running node goes without checking in.
const overdueAfter = wire.CheckInHold + time.Second

type machine struct {
	name    string
	address netip.Addr
	heard   time.Time
}

// kubernetes is what the watcher reads and tells. Each call may be repeated.
type kubernetes interface {
	sight(ctx context.Context, node string) (sighting, error)
	unroute(ctx context.Context, node string) error
	// move takes the names of all machines that are silent, to which no pod can go.
	move(ctx context.Context, node string, silent []string) error
}

// watcher follows the machines for one term of a leader. While all check in, it asks nobody anything.
type watcher struct {
	machines func() []machine
	knock    func(context.Context, netip.Addr) (answered bool)
	wasUp    func(node, lease string) bool
	connect  func() (kubernetes, error)

	silences map[string]silence
}

func (w *watcher) run(ctx context.Context) error {
	for pause := knockPeriod; watch.Wait(ctx, pause); {
		began := time.Now()
		machines := w.machines()
		w.silences = w.listen(ctx, machines)
		w.act(ctx, len(machines)-len(w.silences))
		pause = knockPeriod - time.Since(began)
	}
	return nil
}

// listen knocks at the machines that are overdue, and returns the silences that last.
func (w *watcher) listen(ctx context.Context, machines []machine) map[string]silence {
	var (
		mu      sync.Mutex
		knocks  sync.WaitGroup
		lasting = map[string]silence{}
	)
	for _, m := range machines {
		if time.Since(m.heard) < overdueAfter {
			continue
		}
		s, known := w.silences[m.name]
		if !known || !s.heard.Equal(m.heard) {
			s = silence{heard: m.heard, since: time.Now()}
		}
		knocks.Go(func() {
			if s.stage == settled || !w.knock(ctx, m.address) {
				mu.Lock()
				defer mu.Unlock()
				lasting[m.name] = s
			}
		})
	}
	knocks.Wait()
	return lasting
}

func (w *watcher) act(ctx context.Context, answering int) {
	silent := slices.Sorted(maps.Keys(w.silences))
	open := slices.DeleteFunc(slices.Clone(silent), func(name string) bool { return w.silences[name].stage == settled })
	if len(open) == 0 {
		return
	}
	api, err := w.connect()
	for _, name := range open {
		var seen sighting
		if err == nil {
			seen, err = api.sight(ctx, name)
		}
		if err != nil {
			slog.Debug("cannot ask Kubernetes about a silent machine", "name", name, "error", err)
			return
		}
		w.silences[name] = w.silences[name].after(seen, w.wasUp(name, seen.lease), time.Now())
	}
	all := slices.Collect(maps.Values(w.silences))
	for _, name := range open {
		var err error
		s, began := w.silences[name], time.Now()
		switch next(s, all, answering, began) {
		case wait:
			continue
		case leave:
			slog.Warn("the pods of a machine that is gone are left to Kubernetes", "name", name, "silent", len(silent), "answering", answering)
			s.stage = settled
		case unroute:
			s.stage, err = unrouted, api.unroute(ctx, name)
		case move:
			s.stage, err = settled, api.move(ctx, name, silent)
		}
		if err != nil {
			slog.Warn("cannot tell Kubernetes that a machine is gone", "name", name, "error", err)
		} else {
			w.silences[name] = s
		}
		if time.Since(began) > knockPeriod {
			return // The others may have come back meanwhile.
		}
	}
}
