// Package rotator is the leader's part in replacing the cluster's keys, and in keeping out whom a restore would let back in.
package rotator

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/nodekeys"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// stuckAfter is several times what the slowest machine takes to restart its control plane.
const stuckAfter = 10 * time.Minute

// quietFailures outlast the end of a term, in which every step fails.
const quietFailures = 6

// Rotator carries out the plans of package rotation.
type Rotator struct {
	Keys   *pki.Keyring
	Keeper *nodekeys.Keeper
	Leader *leader.Leader
	Store  SecretStore
	Self   watch.View[wire.Report]
	Health *health.Reporter

	// ordering lets one order at a time check the record and store its token.
	ordering sync.Mutex
	waiting  watch.Value[string]
}

// Hooks returns its share of leading.
func (r *Rotator) Hooks() leader.Hooks { return leader.Hooks{Begin: r.begin, Duty: r.lead} }

// Awaited is for nodekeys.Keeper.Leading.
func (r *Rotator) Awaited() (_ wire.Awaited, leads bool) {
	t, err := r.Leader.CurrentTerm()
	if err != nil {
		return nil, false
	}
	if s := t.Registry().Trust.Rotation; s.Token == r.Keys.Standing().Get().Token {
		return s.Awaited, true
	}
	return nil, true
}

func (r *Rotator) begin(t *leader.Term) error {
	registry := t.Registry()
	for _, sealed := range registry.Trust.Former {
		if former, err := r.Keys.OpenFormer(sealed); err == nil { // Otherwise it is of a token that this node has yet to get.
			if err := r.Keeper.LearnFormer(former); err != nil {
				return err
			}
		}
	}
	authorities, err := t.Authorities()
	if err != nil {
		return err
	}
	o, member := own{Standing: r.Keys.Standing().Get(), stored: r.Keeper.Stored()}, r.Self.Get().LocalMember
	o.founded = authorities.FoundingToken == o.stored.All[len(o.stored.All)-1]
	o.ahead = registry.Trust.Rotation.Token != o.Token && r.Keys.Has(registry.Trust.Rotation.Token)
	if member.Rebirth.FromBackup {
		o.restored = member.Rebirth.Epoch
	}
	sealed, err := r.Keys.SealFormer()
	for more := true; more && err == nil; {
		err = t.Amend(func(now datastore.Registry) datastore.Change {
			change := adopt(now, o)
			more = isFull(change)
			return withFormer(now, change, sealed)
		})
	}
	return cmp.Or(err, r.recall(t))
}

func (r *Rotator) recall(t *leader.Term) error {
	known := r.Keeper.Memory().Get()[t.Registry().Cluster.ID]
	if known.IsZero() {
		return nil
	}
	assignment, _ := t.Watch()
	return t.Amend(func(now datastore.Registry) datastore.Change { return recall(now, known, assignment) })
}

// progress is what one leader has seen of a step.
type progress struct {
	of             rotation.State
	began, sweptAt time.Time
	waitingSince   time.Time
	failures       int
	session        kube.Session
}

func (r *Rotator) lead(ctx context.Context, t *leader.Term) error {
	defer r.Health.Clear()
	var p progress
	for {
		_, changes := t.Watch()
		_, remembered := r.Keeper.Memory().Watch()
		waiting, err := r.step(ctx, t, &p)
		if err = cmp.Or(err, r.recall(t)); err == nil {
			p.failures = 0
		} else if p.failures++; p.failures > quietFailures && waiting != "" {
			waiting += ", which fails: " + err.Error()
		}
		if waiting != r.waiting.Get() || waiting == "" || p.waitingSince.IsZero() {
			p.waitingSince = time.Now()
		}
		r.waiting.Set(waiting)
		r.Health.Set(checkWait(waiting, time.Since(p.waitingSince)))
		pause := time.Hour
		if waiting != "" || err != nil {
			pause = 500 * time.Millisecond
		}
		if !watch.Wait(ctx, pause, append(changes, remembered)...) {
			return nil
		}
	}
}

func checkWait(waiting string, lasted time.Duration) health.Condition {
	if lasted < stuckAfter {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.RotationStuck,
		Cause:  "the rotation of the cluster's keys waits for " + waiting,
		Remedy: "See that node's conditions. The rotation goes on without a machine that is switched off or removed.",
	}
}

func (r *Rotator) step(ctx context.Context, t *leader.Term, p *progress) (waiting string, _ error) {
	s := t.Registry().Trust.Rotation
	if s.Step == rotation.Done && !s.Unswept && len(s.Awaited) == 0 {
		return "", nil
	}
	if s.Token != p.of.Token || s.Step != p.of.Step || p.began.IsZero() {
		p.of, p.began, p.sweptAt = s, time.Now(), time.Time{}
	}
	assignment, _ := t.Watch()
	view := rotation.View{Nodes: nodesOf(ctx, t, assignment, s.Step != rotation.Done), Leader: r.Self.Get().ID, Age: time.Since(p.began)}
	plan := rotation.Next(s, view)
	if !plan.Sweep {
		p.sweptAt = time.Time{}
	} else {
		if p.sweptAt.IsZero() {
			r.waiting.Set(plan.Waiting)
			if err := r.sweep(ctx, t, &p.session, s.Step); err != nil {
				return plan.Waiting, err
			}
			p.sweptAt = time.Now()
		}
		view.Swept = max(time.Since(p.sweptAt), 1)
		plan = rotation.Next(s, view)
	}
	err := t.Amend(func(now datastore.Registry) datastore.Change {
		if trust := now.Trust; reflect.DeepEqual(trust.Rotation, s) {
			trust.Rotation = plan.State
			return datastore.Change{Cluster: now.Cluster, Trust: &trust}
		}
		return datastore.Change{Cluster: now.Cluster}
	})
	if err == nil && plan.State.Step != s.Step {
		t.Record("the rotation of the keys went on to: "+cmp.Or(string(plan.State.Step), "done"), "every node that is on has passed the step "+string(s.Step))
	}
	if heir, found := assignment.MemberOn(plan.HandOver); found && err == nil {
		err = t.HandOver(ctx, heir)
	}
	return plan.Waiting, err
}

func nodesOf(ctx context.Context, t *leader.Term, a wire.Assignment, probe bool) (nodes []rotation.Node) {
	registry, up := t.Registry(), make([]bool, len(a.Members))
	if probe {
		up = t.Probe(ctx, a.Members)
	}
	for _, seen := range t.NodeStatuses(registry) {
		i, stage := slices.IndexFunc(a.Members, func(m wire.Member) bool { return m.Node == seen.ID }), registry.Cluster.Queue.Of(seen.ID).Stage
		n := rotation.Node{
			ID: seen.ID, Name: seen.Name, Keys: seen.Keys, Issuer: seen.Issuer, Member: i >= 0, EtcdUp: i >= 0 && up[i],
			CanLead: i >= 0 && !a.Members[i].Learner && seen.CanServe(a),
			Busy:    stage == nodeop.Draining || stage == nodeop.Down || seen.Config.Stage == wire.ConfigTrial,
		}
		if !seen.Live() {
			n.Silent = max(time.Since(seen.LostAt), time.Nanosecond)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// Describe adds the rotation to the leader's status.
func (r *Rotator) Describe(status *api.Status) {
	t, err := r.Leader.CurrentTerm()
	if err != nil {
		return
	}
	registry := t.Registry()
	s := registry.Trust.Rotation
	if s.Token == "" {
		return
	}
	status.Rotation = &api.Rotation{Token: string(s.Token), Step: string(s.Step), Behind: []string{}}
	if s.Step != rotation.Done {
		status.Rotation.Waiting = cmp.Or(r.waiting.Get(), "the next step")
	}
	for _, node := range status.Nodes {
		if _, awaited := s.Awaited[cluster.NodeID(node.ID)]; awaited {
			status.Rotation.Behind = append(status.Rotation.Behind, node.Name)
		}
	}
}
