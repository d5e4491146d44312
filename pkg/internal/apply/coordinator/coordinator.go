// Package coordinator is the leader's part in the cluster's configuration: it stores revisions and rolls them out.
package coordinator

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Term is one term of leadership.
type Term interface {
	Registry() datastore.Registry
	Amend(plan func(datastore.Registry) datastore.Change) error
	NodeStatuses(registry datastore.Registry) []wire.PeerStatus
	// Watch returns the leader's own assignment, and channels that close when the registry or a node's report has news.
	Watch() (wire.Assignment, []<-chan struct{})
	OrderConfig(orders map[cluster.NodeID]wire.ConfigOrder)
	Record(what, why string)
}

// Blobs keeps the values.
type Blobs interface {
	PutBlob(ctx context.Context, name string, data []byte) error
	Blob(ctx context.Context, name string) ([]byte, error)
	KeepBlobs(ctx context.Context, keep func(name string) bool) error
}

// Tainter changes the taints of a Node, and fails if there is none yet.
type Tainter func(ctx context.Context, node string, remove, add []string) error

// Coordinator answers rpc.ErrNotLeader but while Lead runs.
type Coordinator struct {
	ClusterName string
	Keys        *pki.Keyring
	Blobs       Blobs
	Self        watch.View[wire.Report]
	Health      *health.Reporter

	current atomic.Pointer[term]
}

// term is what the coordinator knows for as long as the node leads.
type term struct {
	Term
	store
	self watch.View[wire.Report]
	// mu makes each change one step, from reading the state to storing the next.
	mu       sync.Mutex
	progress watch.Value[progress]

	turn          revision.Turn
	number        int64
	vip           netip.Addr
	turnAt, vipAt time.Time
}

type progress struct {
	state   revision.State
	orders  map[cluster.NodeID]wire.ConfigOrder
	waiting string
}

// Lead rolls revisions out for the length of a term.
func (c *Coordinator) Lead(ctx context.Context, leading Term, taint Tainter) error {
	t := &term{Term: leading, store: store{keys: c.Keys, blobs: c.Blobs}, self: c.Self}
	c.current.Store(t)
	defer c.current.Store(nil)
	defer c.Health.Clear()
	var tainting sync.WaitGroup
	defer tainting.Wait()
	tainting.Go(func() { t.keepTaints(ctx, taint) })
	reconciled := false
	for failingSince := time.Now(); ; {
		_, changes := t.Watch()
		var err error
		if !reconciled {
			err = t.reconcile(ctx)
		}
		if err == nil {
			reconciled, err = true, t.step(ctx)
		}
		pause := time.Minute
		if err != nil || t.progress.Get().waiting != "" {
			pause = time.Second
		}
		if err == nil {
			failingSince = time.Now()
			c.Health.Clear()
		} else if time.Since(failingSince) > time.Minute+wire.SilentAfter {
			c.Health.Set(health.Condition{
				Code:   health.ConfigFailed,
				Cause:  "the leader cannot keep the cluster's configuration: " + err.Error(),
				Remedy: "It is tried again, and the nodes keep what they have. If this lasts, see `nodeinit logs NODE etcd`.",
			})
		}
		if !watch.Wait(ctx, pause, changes...) {
			return nil
		}
	}
}

func (c *Coordinator) term() (*term, error) {
	if t := c.current.Load(); t != nil {
		return t, nil
	}
	return nil, rpc.ErrNotLeader
}

// reconcile records what a leader from before revisions has done to the settings.
func (t *term) reconcile(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.restoreDropped(ctx); err != nil {
		return err
	}
	registry, s, err := t.load()
	if err != nil || !s.InForce() {
		return err
	}
	stored, err := t.values(ctx, s.Shared, keys.Settings...)
	if err != nil {
		return err
	}
	actual, err := stored.WithSettings(registry.Cluster.Settings)
	if err != nil {
		return err
	}
	next := s.Reconcile(actual.Digests(), revision.Revision{Time: time.Now(), Author: "an earlier release"})
	return t.commit(ctx, registry, s, next, actual, registry.Cluster.Queue)
}

func (t *term) step(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, s, err := t.load()
	if err != nil {
		return err
	}
	view, err := t.view(ctx, registry, s)
	if err != nil {
		return err
	}
	step := revision.Next(s, view)
	if err := t.commit(ctx, registry, s, step.State, nil, step.Queue); err != nil {
		return err
	}
	if op := step.Queue.Of(step.State.Turn.Node); op.ID != 0 && op.Stage != nodeop.Down && op.Stage != nodeop.Uncordoning {
		step.Waiting += " (it is " + string(op.Stage) + " in the queue)"
	}
	t.OrderConfig(step.Orders)
	t.progress.Set(progress{step.State, step.Orders, step.Waiting})
	return nil
}

func (t *term) view(ctx context.Context, registry datastore.Registry, s revision.State) (revision.View, error) {
	vip := registry.Cluster.Settings.VIP
	if t.turnAt.IsZero() || s.Turn != t.turn || s.Number != t.number {
		t.turn, t.number, t.turnAt = s.Turn, s.Number, time.Now()
	}
	if t.vipAt.IsZero() || vip != t.vip {
		t.vip, t.vipAt = vip, time.Now()
	}
	v := revision.View{Nodes: t.nodes(registry), Queue: registry.Cluster.Queue, Serial: registry.Revision, Idle: time.Since(t.turnAt), VIPSince: time.Since(t.vipAt)}
	v.VIPTrouble, v.VIPRefused = checkVIP(vip, t.self.Get())
	for i, n := range v.Nodes {
		wanted, err := t.taintsOf(ctx, s.Effective(n.ID))
		if err != nil {
			return v, err
		}
		v.Nodes[i].Untainted = s.Knows(n.ID, n.Full) && n.Config.Has == s.Target(n.ID) && !slices.Equal(wanted, s.Taints[n.Name])
	}
	return v, nil
}

func (t *term) nodes(registry datastore.Registry) (nodes []revision.Node) {
	assignment, _ := t.Watch()
	for _, seen := range t.NodeStatuses(registry) {
		member, assigned := assignment.MemberOn(seen.ID)
		n := revision.Node{
			ID: seen.ID, Name: seen.Name, Boot: seen.Boot, Full: seen.Full, Voter: assigned && !member.Learner, Leads: seen.ID == t.self.Get().ID,
			Ready: seen.Ready, Upgrading: seen.Slots.Trial, Config: seen.Config,
		}
		if !seen.Live() {
			n.Silent = max(time.Since(seen.LostAt), time.Nanosecond)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// checkVIP says why the leader does not hold the VIP, and whether it has found that it cannot.
func checkVIP(vip netip.Addr, self wire.Report) (trouble string, refused bool) {
	for _, c := range self.Conditions {
		if (c.Code == health.VIPInUse || c.Code == health.VIPUnusable) && strings.Contains(c.Cause, "VIP "+vip.String()+" ") {
			return c.Cause, true
		}
	}
	if vip.IsValid() && !self.HoldsVIP {
		return "no machine has taken the VIP " + vip.String(), false
	}
	return "", false
}

// Describe adds the configuration to the leader's status.
func (c *Coordinator) Describe(status *api.Status) {
	t, err := c.term()
	if err != nil {
		return
	}
	p, registry := t.progress.Get(), t.Registry()
	if p.state.Number == 0 {
		return
	}
	status.Config = &api.Config{Revision: p.state.Number, Failure: p.state.Last().Failure, Waiting: p.waiting}
	for i, node := range status.Nodes {
		record, _ := registry.Node(cluster.NodeID(node.ID))
		order := p.orders[record.ID]
		// One that is silent is judged by what it last said.
		status.Nodes[i].Behind = order.WantsCard || order.Revision != 0 && (node.Boot != "" || record.Config != order.Digest)
	}
}
