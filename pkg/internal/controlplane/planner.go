package controlplane

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/health"
	"github.com/nodeinit/nodeinit/pkg/internal/membership"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const (
	planPeriod     = 2 * time.Second
	busyPlanPeriod = 200 * time.Millisecond
	probeTimeout   = 2 * time.Second
	// evictionRest keeps a machine that stalled as a learner from being chosen again at once.
	evictionRest = 2 * time.Minute
)

// planner gathers what the membership planner needs to know, and takes its steps.
type planner struct {
	office *office
	etcd   *watch.Value[datastore.Status]
	health *health.Reporter

	members     map[uint64]memberHistory
	evicted     map[cluster.NodeID]time.Time
	lastFailure string
}

type memberHistory struct {
	firstSeen, lastUp time.Time
	up                bool
}

func (p *planner) run(ctx context.Context) error {
	p.members, p.evicted = map[uint64]memberHistory{}, map[cluster.NodeID]time.Time{}
	for {
		_, news := p.office.news.Watch()
		pause := planPeriod
		if p.office.refresh() == nil && p.step(ctx) {
			pause = busyPlanPeriod
		}
		if !watch.Wait(ctx, pause, news) {
			return nil
		}
	}
}

// step reports whether more is likely to follow soon.
func (p *planner) step(ctx context.Context) bool {
	current := p.office.roll.Get()
	p.probe(ctx, current.members)
	view := p.view(time.Now(), current, p.office.attendance(current.registry))
	settings := current.registry.Cluster.Settings
	step := membership.Next(view, membership.Policy{ControlPlanes: settings.ControlPlanes, ReplaceAfter: settings.ReplaceAfter})
	if ctx.Err() != nil {
		return false
	}
	p.health.Set(step.Condition)
	if step.Action == membership.None {
		return view.Settled < planPeriod || slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.Learner })
	}

	// etcd refuses steps for a few seconds after a peer connects, so a failure is no news twice.
	if err := p.apply(ctx, step, view); err == nil {
		slog.Info(step.Reason, "step", step.Action.String())
		p.lastFailure = ""
		_ = p.office.refresh() // Otherwise the next round does.
	} else if err.Error() != p.lastFailure {
		slog.Info("etcd refuses a step for now", "step", step.Action.String(), "reason", step.Reason, "error", err)
		p.lastFailure = err.Error()
	}
	return true
}

func (p *planner) apply(ctx context.Context, step membership.Step, view membership.View) error {
	store := p.office.store
	switch step.Action {
	case membership.AddLearner:
		return store.AddLearner(ctx, step.Node)
	case membership.Promote:
		return store.Promote(ctx, step.Member)
	case membership.MoveLeader:
		return store.HandOver(ctx, step.Member)
	case membership.Remove:
		if slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.ID == step.Member && m.Learner && !m.CaughtUp }) {
			p.evicted[step.Node] = time.Now()
		}
		return store.Remove(ctx, step.Member)
	default:
		return nil
	}
}

// probe asks each member's etcd itself, because a daemon can fail while its etcd is well.
func (p *planner) probe(ctx context.Context, members []peer.Member) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	up := make([]bool, len(members))
	var probes sync.WaitGroup
	for i, member := range members {
		if member.Node == p.office.self {
			up[i] = true
		} else if member.Started && member.Address.IsValid() {
			probes.Go(func() {
				status, _ := p.office.store.StatusAt(ctx, member.Address)
				up[i] = status.Up() && status.Member == member.ID
			})
		}
	}
	probes.Wait()
	p.office.store.HangUp(func(a netip.Addr) bool {
		return slices.ContainsFunc(members, func(m peer.Member) bool { return m.Address == a })
	})

	now, histories := time.Now(), map[uint64]memberHistory{}
	for i, member := range members {
		history, known := p.members[member.ID]
		if !known {
			history = memberHistory{firstSeen: now, lastUp: now.Add(-time.Nanosecond)}
		}
		if history.up = up[i]; history.up {
			history.lastUp = now
		}
		histories[member.ID] = history
	}
	p.members = histories
}

func (p *planner) view(now time.Time, current roll, nodes []peer.Sighting) membership.View {
	p.office.mu.Lock()
	view := membership.View{Leader: p.etcd.Get().Member, Settled: now.Sub(p.office.grewAt)}
	p.office.mu.Unlock()

	for _, node := range nodes {
		if !node.Full {
			continue
		}
		evictedAt, evicted := p.evicted[node.ID]
		view.Machines = append(view.Machines, membership.Machine{
			ID: node.ID, Name: node.Name, Fitness: node.Fitness, Live: node.Live(),
			Fit: node.Seat.PeerName == "" && !node.Moved && !node.Has(health.DiskFull) && (!evicted || now.Sub(evictedAt) > evictionRest),
		})
	}
	for _, member := range current.members {
		history := p.members[member.ID]
		m := membership.Member{ID: member.ID, Node: member.Node, Name: member.Name, Learner: member.Learner, Age: now.Sub(history.firstSeen)}
		if !history.up {
			m.Silent = now.Sub(history.lastUp)
		}
		m.CaughtUp, m.Forfeit = judgeSeat(member, history.up, nodes)
		view.Members = append(view.Members, m)
	}
	return view
}

// judgeSeat compares a member with what its node says of itself.
func judgeSeat(member peer.Member, up bool, nodes []peer.Sighting) (caughtUp, forfeit bool) {
	i := slices.IndexFunc(nodes, func(n peer.Sighting) bool { return n.ID == member.Node })
	if i < 0 {
		return false, true // The machine was re-flashed.
	}
	node := nodes[i]
	if !node.Live() || up && !member.Learner {
		return false, false
	}
	holdsIt := node.Seat.PeerName == member.PeerName
	return up && holdsIt && node.Seat.HoldsData, holdsIt && node.Seat.Broken || !holdsIt && !member.Learner
}
