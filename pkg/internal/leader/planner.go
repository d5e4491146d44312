package leader

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/membership"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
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
	term *Term
	etcd watch.View[datastore.Status]
	// arrivals and outvoted are what it tells the auditor, and learns from it.
	arrivals watch.Value[uint64]
	outvoted watch.Value[[]uint64]
	// health tells of missing voters, and stepHealth of a step that stays refused.
	health, stepHealth *health.Reporter

	members     map[uint64]memberHistory
	evicted     map[cluster.NodeID]time.Time
	lastFailure string
	// refusedSince is when the present run of failed steps began.
	refusedSince time.Time
	// changed is true from a change of members until the registry counts it.
	changed bool
}

type memberHistory struct {
	firstSeen, lastUp time.Time
	up                bool
}

func (p *planner) run(ctx context.Context) error {
	defer p.stepHealth.Clear()
	p.members, p.evicted = map[uint64]memberHistory{}, map[cluster.NodeID]time.Time{}
	for {
		_, news := p.term.news.Watch()
		pause := planPeriod
		if p.term.refresh() == nil && p.step(ctx) {
			pause = busyPlanPeriod
		}
		if !watch.Wait(ctx, pause, news) {
			return nil
		}
	}
}

// step reports whether more is likely to follow soon.
func (p *planner) step(ctx context.Context) bool {
	p.noteChange()
	members := p.term.snapshot.Get().members
	// If this fails, the next round tries again.
	_ = p.term.Amend(func(r datastore.Registry) datastore.Change { return finishRemovals(r, members) })
	current := p.term.snapshot.Get()
	p.probe(ctx, current.members)
	view := p.view(time.Now(), current, p.term.NodeStatuses(current.registry))
	settings := current.registry.Cluster.Settings
	step := membership.Next(view, membership.Policy{ControlPlanes: settings.ControlPlanes, ReplaceAfter: settings.ReplaceAfter})
	if ctx.Err() != nil {
		return false
	}
	p.health.Set(step.Condition)
	if step.Action == membership.None {
		p.endRefusals()
		return view.Settled < planPeriod || slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.Learner })
	}

	if p.refusedSince.IsZero() {
		p.refusedSince = time.Now()
	}
	voter := chooseVoter(time.Since(p.refusedSince), p.otherVoters(current.members, step.Member))
	if err := p.apply(ctx, step, view, voter); err != nil {
		p.noteRefusal(step, err)
		return true
	}
	p.term.recordStep(current, step)
	p.endRefusals()
	if step.Action != membership.MoveLeader {
		p.changed = true
		p.noteChange()
	}
	return true
}

func (p *planner) noteRefusal(step membership.Step, err error) {
	// etcd refuses steps for a few seconds after a peer connects, so a failure is no news twice.
	if err.Error() != p.lastFailure {
		slog.Info("etcd refuses a step for now", "step", step.Action.String(), "reason", step.Reason, "error", err)
		p.lastFailure = err.Error()
	}
	p.stepHealth.Set(checkRefusal(time.Since(p.refusedSince), step, err))
}

func (p *planner) endRefusals() {
	p.lastFailure, p.refusedSince = "", time.Time{}
	p.stepHealth.Clear()
}

// otherVoters returns the addresses of the voters that are up, but for this node and the subject of a step.
func (p *planner) otherVoters(members []wire.Member, subject uint64) (addresses []netip.Addr) {
	for _, m := range members {
		if !m.Learner && m.Node != p.term.self && m.ID != subject && p.members[m.ID].up {
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// noteChange advances the epoch, by which nodes tell this leader from a stale copy of it.
func (p *planner) noteChange() {
	p.changed = p.changed && p.term.Amend(func(r datastore.Registry) datastore.Change {
		r.Cluster.ClusterEpoch.Generation++
		return datastore.Change{Cluster: r.Cluster}
	}) != nil
}

func (p *planner) apply(ctx context.Context, step membership.Step, view membership.View, voter netip.Addr) error {
	store := p.term.store
	switch step.Action {
	case membership.AddLearner:
		return store.AddLearner(ctx, voter, step.Node)
	case membership.Promote:
		return store.Promote(ctx, step.Member)
	case membership.MoveLeader:
		// One that cannot serve would hand the lead straight back.
		assignment := p.term.snapshot.Get().assignmentOf(step.Node)
		if !slices.ContainsFunc(p.term.NodeStatuses(p.term.snapshot.Get().registry), func(n wire.PeerStatus) bool {
			return n.ID == step.Node && n.CanServe(assignment)
		}) {
			return errors.New("the next leader cannot serve the API yet")
		}
		return store.HandOver(ctx, step.Member)
	case membership.Remove:
		if slices.ContainsFunc(view.Members, func(m membership.Member) bool { return m.ID == step.Member && m.Learner && !m.CaughtUp }) {
			p.evicted[step.Node] = time.Now()
		}
		return store.Remove(ctx, voter, step.Member)
	default:
		return nil
	}
}

// Probe reports which members are up. It asks each etcd itself, because a daemon can fail while its etcd is well.
func (t *Term) Probe(ctx context.Context, members []wire.Member) []bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	up := make([]bool, len(members))
	var probes sync.WaitGroup
	for i, member := range members {
		if member.Node == t.self {
			up[i] = true
		} else if member.Started && member.Address.IsValid() {
			probes.Go(func() {
				status, _ := t.store.StatusAt(ctx, member.Address)
				up[i] = status.Up() && status.Member == member.ID
			})
		}
	}
	probes.Wait()
	return up
}

func (p *planner) probe(ctx context.Context, members []wire.Member) {
	up := p.term.Probe(ctx, members)
	p.term.store.HangUp(func(a netip.Addr) bool {
		return slices.ContainsFunc(members, func(m wire.Member) bool { return m.Address == a })
	})

	now, histories := time.Now(), map[uint64]memberHistory{}
	for i, member := range members {
		history, known := p.members[member.ID]
		if !known {
			history = memberHistory{firstSeen: now, lastUp: now.Add(-time.Nanosecond)}
		}
		if up[i] && !history.up {
			p.arrivals.Update(func(n *uint64) { *n++ })
		}
		if history.up = up[i]; history.up {
			history.lastUp = now
		}
		histories[member.ID] = history
	}
	p.members = histories
}

func (p *planner) view(now time.Time, current snapshot, nodes []wire.PeerStatus) membership.View {
	p.term.mu.Lock()
	view := membership.View{Leader: p.etcd.Get().Member, Settled: now.Sub(p.term.grewAt)}
	p.term.mu.Unlock()

	upgrade, releases := current.registry.Cluster.Rollout, current.rolloutNodes(nodes)
	for i, node := range nodes {
		record, _ := current.registry.Node(node.ID)
		if !node.Full || record.Vacant {
			continue
		}
		if record.Leaving != nil {
			node.Fitness.Role = cluster.RoleWorker
		}
		evictedAt, evicted := p.evicted[node.ID]
		view.Machines = append(view.Machines, membership.Machine{
			ID: node.ID, Name: node.Name, Fitness: node.Fitness, Live: node.Live(),
			Fit: node.LocalMember.PeerName == "" && !node.Moved && !node.Has(health.DiskFull) && (!evicted || now.Sub(evictedAt) > evictionRest) &&
				upgrade.MayVote(releases[i], releases),
		})
	}
	voters := len(current.assignmentOf(p.term.self).Voters())
	for _, member := range current.members {
		history := p.members[member.ID]
		m := membership.Member{ID: member.ID, Node: member.Node, Name: member.Name, Learner: member.Learner, Age: now.Sub(history.firstSeen)}
		if !history.up {
			m.Silent = now.Sub(history.lastUp)
		}
		m.CaughtUp, m.Forfeit = checkMember(member, history.up, nodes)
		// A sole voter that leaves must first be succeeded, which its role brings about.
		record, _ := current.registry.Node(member.Node)
		m.Forfeit = m.Forfeit && member.Node != p.term.self || record.Leaving != nil && (member.Learner || voters > 1)
		m.Forfeit = m.Forfeit || slices.Contains(p.outvoted.Get(), member.ID)
		if record.ID != "" && record.Leaving == nil && upgrade.UpgradeOf(member.Node).Stage == rollout.Boot {
			// The cure for an etcd that fails on trial is the old slot. Outside etcd, the node would pass as a worker.
			m.Forfeit, m.Silent = false, min(m.Silent, time.Nanosecond)
		}
		view.Members = append(view.Members, m)
	}
	return view
}

// checkMember compares a member with what its node says of itself.
func checkMember(member wire.Member, up bool, nodes []wire.PeerStatus) (caughtUp, forfeit bool) {
	i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.ID == member.Node })
	if i < 0 {
		return false, true // The machine was re-flashed.
	}
	node := nodes[i]
	if !node.Live() || up && !member.Learner {
		return false, false
	}
	holdsIt := node.LocalMember.PeerName == member.PeerName
	return up && holdsIt && node.LocalMember.HoldsData, holdsIt && node.LocalMember.Broken || !holdsIt && !member.Learner
}
