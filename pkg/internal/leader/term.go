package leader

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/edge/tunnel"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Term is one term of leadership. What must outlast it is in etcd; who is
// present is learned again from check-ins, and so never written to a disk.
type Term struct {
	ctx     context.Context
	began   time.Time
	self    cluster.NodeID
	store   Store
	connect func(*Term, *kube.Session) (NodeAPI, error)
	keys    *pki.Keyring
	tunnels tunnel.Hub
	events  chan api.Event

	// reading orders reads and writes of etcd, so that snapshot never goes back in time.
	reading  sync.Mutex
	snapshot watch.Value[snapshot]
	// readsBegun numbers the reads, and lastRead is the one that snapshot is from.
	readsBegun atomic.Uint64
	lastRead   uint64

	mu      sync.Mutex
	present map[cluster.NodeID]presence
	queue   []*queuedPlan
	// authorities follow from the tokens, as they stood at authoritiesOf.
	authorities   pki.Authorities
	authoritiesOf pki.Standing
	// grewAt is when a machine that may vote last appeared.
	grewAt time.Time
	// news counts changes to what nodes report.
	news watch.Value[uint64]
	// newsAt and admittedAt are the times of the last rounds, or of those that are due.
	newsAt, admittedAt time.Time
	// rolloutWaiting is what the rollout waits for.
	rolloutWaiting watch.Value[string]
	// ordersWaiting is what each order in the queue waits for.
	ordersWaiting watch.Value[map[int64]string]
	// ordersInStage is for how long this leader has seen each at its stage.
	ordersInStage watch.Value[map[int64]time.Duration]
}

// snapshot is what etcd holds about the cluster.
type snapshot struct {
	registry datastore.Registry
	members  []wire.Member
	revoked  cluster.Revocations
	// config is not stored, since each leader works it out again.
	config map[cluster.NodeID]wire.ConfigOrder
}

type presence struct {
	report wire.Report
	at     time.Time
}

func (l *Leader) newTerm(ctx context.Context, self cluster.NodeID) *Term {
	now := time.Now()
	return &Term{ctx: ctx, began: now, grewAt: now, self: self, store: l.Store, keys: l.Keys, connect: l.Connect, present: map[cluster.NodeID]presence{}, events: make(chan api.Event, maxUnread)}
}

// Registry returns etcd's records as they were last read.
func (t *Term) Registry() datastore.Registry { return t.snapshot.Get().registry }

// Watch returns the leader's own assignment, and channels that close when the records or a node's report have news.
func (t *Term) Watch() (wire.Assignment, []<-chan struct{}) {
	current, changed := t.snapshot.Watch()
	_, news := t.news.Watch()
	return current.assignmentOf(t.self), []<-chan struct{}{changed, news}
}

// HandOver passes the lead on.
func (t *Term) HandOver(ctx context.Context, to wire.Member) error {
	return t.store.HandOver(ctx, to.ID)
}

// OrderConfig puts the word on each node's configuration into its assignment.
func (t *Term) OrderConfig(orders map[cluster.NodeID]wire.ConfigOrder) {
	t.snapshot.Update(func(s *snapshot) { s.config = orders })
}

func (r snapshot) assignmentOf(id cluster.NodeID) wire.Assignment {
	record, _ := r.registry.Node(id)
	whole := r.registry.Cluster
	var voters []rollout.Node
	for _, member := range r.members {
		voter, _ := r.registry.Node(member.Node)
		voters = append(voters, r.recorded(voter))
	}
	_, isMember := wire.Assignment{Members: r.members}.MemberOn(id)
	op, hostname := whole.Queue.Of(id), record.Hostname
	if hostname == record.Name {
		hostname = ""
	}
	return wire.Assignment{
		ClusterID: whole.ID, ClusterEpoch: whole.ClusterEpoch, Settings: whole.Settings, Members: r.members,
		Name: record.Name, Hostname: hostname, EndBoot: op.EndBoot, PowerOff: op.EndBoot != "" && op.Kind.PowersOff(), EdgeAddress: record.EdgeAddress(), Config: r.config[id],
		Keys: r.registry.Trust.Rotation.OrderFor(id, isMember, record.Full), Revoked: r.revoked,
		PlannedOutage: len(r.members) < 3 && slices.ContainsFunc(r.members, func(m wire.Member) bool { return !m.Learner && whole.SentDown(m.Node) }),
		Version:       whole.Rollout.Release.Version, Kubernetes: rollout.OldestKubernetes(voters), Hold: whole.Rollout.Hold(r.recorded(record), voters), NodeUpgrade: whole.Rollout.UpgradeOf(id),
	}
}

// refresh makes the snapshot linearizably current. Any read that began after the call will do.
func (t *Term) refresh() error {
	earlier := t.readsBegun.Load()
	t.reading.Lock()
	defer t.reading.Unlock()
	if t.lastRead > earlier {
		return nil
	}
	return t.read()
}

func (t *Term) read() error {
	number := t.readsBegun.Add(1)
	members, err := t.store.Members(t.ctx)
	if err != nil {
		return err
	}
	registry := t.Registry()
	revision, err := t.store.Revision(t.ctx)
	if err == nil && revision != registry.Revision {
		registry, err = t.store.Load(t.ctx)
	}
	if err != nil {
		return err
	}
	for i, member := range members {
		record, _ := registry.Node(member.Node)
		members[i].Name, members[i].Address = cmp.Or(record.Name, member.Node.Short()), record.Address
	}
	t.snapshot.Update(func(s *snapshot) { s.registry, s.members, s.revoked = registry, members, registry.RevocationsInForce() })
	t.lastRead = number
	return nil
}

// Amend commits the change that plan makes of the registry, if it makes one.
func (t *Term) Amend(plan func(datastore.Registry) datastore.Change) error {
	if registry := t.Registry(); !plan(registry).Alters(registry) {
		return nil
	}
	t.reading.Lock()
	defer t.reading.Unlock()
	return t.commit(plan)
}

func (t *Term) commit(plan func(datastore.Registry) datastore.Change) error {
	if err := t.read(); err != nil {
		return err
	}
	registry := t.Registry()
	if err := t.store.Commit(t.ctx, registry.Revision, registry.RevokingDeleted(plan(registry), time.Now())); err != nil {
		return err
	}
	return t.read()
}

// note records a check-in.
func (t *Term) note(a admission.Arrival) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	last, known := t.present[a.ID]
	t.present[a.ID] = presence{a.Report, now}
	returned := !known || now.Sub(last.at) > wire.SilentAfter
	if returned && a.Full && a.Fitness.Role.MayVote() {
		t.grewAt = now
	}
	filled := last.report.Has(health.DiskFull) != a.Has(health.DiskFull)
	if returned || filled || last.report.Config != a.Config || last.report.Keys != a.Keys || last.report.Issuer != a.Issuer || last.report.Boot != a.Boot || last.report.LocalMember != a.LocalMember || last.report.Ready != a.Ready || last.report.Slots.Trial != a.Slots.Trial || last.report.Slots.Work != a.Slots.Work {
		t.announceNews(now)
	}
}

// pace is the least time between two rounds of admissions, or of news. Each round wakes work in proportion to the
// cluster, so the rounds must get rarer for a newcomer's cost to stay level. A small cluster has none.
func (t *Term) pace() time.Duration {
	return (time.Duration(len(t.Registry().Nodes)) * time.Millisecond).Truncate(50 * time.Millisecond)
}

// announceNews needs mu.
func (t *Term) announceNews(now time.Time) {
	count := func() { t.news.Update(func(n *uint64) { *n++ }) }
	switch due := t.newsAt.Add(t.pace()); {
	case t.newsAt.After(now): // It is on its way.
	case due.After(now):
		t.newsAt = due
		time.AfterFunc(due.Sub(now), count)
	default:
		t.newsAt = now
		count()
	}
}

// HeardAt returns when a node last checked in, or when the term began if it has not.
func (t *Term) HeardAt(id cluster.NodeID) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if last, known := t.present[id]; known {
		return last.at
	}
	return t.began
}

// isPresent reports whether a node has checked in of late.
func (t *Term) isPresent(id cluster.NodeID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Since(t.present[id].at) <= wire.SilentAfter
}

// NodeStatuses returns every registered node, the silent ones as they were recorded.
func (t *Term) NodeStatuses(registry datastore.Registry) []wire.PeerStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	nodes := make([]wire.PeerStatus, 0, len(registry.Nodes))
	for _, record := range registry.Nodes {
		last, known := t.present[record.ID]
		seen := wire.PeerStatus{Report: last.report, Full: record.Full}
		if !known || time.Since(last.at) > wire.SilentAfter {
			seen.Report = wire.Report{ID: record.ID, Address: record.Address, Arch: record.Arch, Version: record.Version, Fitness: record.Fitness, Hardware: record.Hardware}
			seen.LostAt = cmp.Or(last.at, t.began)
		}
		seen.Name, seen.ClusterID = record.Name, registry.Cluster.ID
		if record.EdgeAddress().IsValid() {
			seen.Address, seen.LAN = record.Address, nil // Its own mean nothing here.
		}
		nodes = append(nodes, seen)
	}
	slices.SortFunc(nodes, func(a, b wire.PeerStatus) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

func keepNone(netip.Addr) bool { return false }
