// Package leader does the cluster's bookkeeping on the node whose etcd leads: it admits nodes,
// signs their certificates, decides who votes and runs the queue that takes nodes down.
package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/audit"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/localmember"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Leader does the cluster's bookkeeping for as long as the node's etcd leads:
// it takes check-ins, issues certificates and decides who votes.
type Leader struct {
	ClusterName string
	Keys        *pki.Keyring
	Store       Store
	Connect     func(*Term, *kube.Session) (NodeAPI, error)
	// FirstSettings returns the settings to found with.
	FirstSettings func() cluster.Settings
	// FollowClock is told how far ahead the clock of a node with NTP is.
	FollowClock                                   func(offset time.Duration) time.Duration
	Self                                          watch.View[wire.Report]
	Etcd                                          watch.View[datastore.Status]
	Health, StepHealth, DataHealth, RolloutHealth *health.Reporter
	// KeepBackup takes a backup onto this node's disk, and returns its path.
	KeepBackup   func(context.Context) (string, error)
	Surroundings watch.View[wire.Surroundings]
	// Stale is set if the node must not go on leading.
	Stale    *watch.Value[localmember.StaleMember]
	SetLeads func(bool)
	Hooks    []Hooks

	term atomic.Pointer[Term]
}

// Hooks are an add-on's share of leading. Any may be nil.
type Hooks struct {
	// Begin succeeds before the term answers anybody. It may not use Kubernetes.
	Begin func(*Term) error
	// Duty runs for the length of each term.
	Duty func(context.Context, *Term) error
	// CheckRelease refuses an upgrade or a rollback to a release that would strand something of the add-on's.
	CheckRelease func(context.Context, *Term, cluster.Release) error
	// Duties says, by node, what stands against taking it down. Only one add-on has it.
	Duties func(context.Context, *Term) map[cluster.NodeID]cluster.Duties
	// Remove carries out `node remove` for a kind of node that only the add-on knows, if the order names one.
	Remove func(context.Context, *Term, wire.NodeOrder) (handled bool, err error)
}

// Run begins a term each time that etcd is elected.
func (l *Leader) Run(ctx context.Context) error {
	return watch.While(ctx, l.Etcd, datastore.Status.Leads, l.lead)
}

func (l *Leader) lead(ctx context.Context) error {
	defer l.Health.Clear()
	// Nothing is written to a founder's etcd while its record could still start another.
	if _, err := l.Self.Await(ctx, func(r wire.Report) bool { return r.LocalMember.HoldsData }); err != nil {
		return err
	}
	t, err := l.beginTerm(ctx)
	for err != nil {
		if ctx.Err() == nil {
			l.Health.Set(health.Condition{
				Code:   health.EtcdFailing,
				Cause:  "this node leads etcd but cannot use its records: " + err.Error(),
				Remedy: "It is tried again. If this lasts, see `nodeinit logs NODE etcd`.",
			})
		}
		if !watch.Wait(ctx, time.Second) {
			return nil
		}
		t, err = l.beginTerm(ctx)
	}
	slog.Info("leading the cluster")
	l.term.Store(t)
	l.SetLeads(true)
	defer func() {
		l.SetLeads(false)
		l.term.Store(nil)
		l.Store.HangUp(keepNone)
	}()

	duties, ctx := errgroup.WithContext(ctx)
	plan := &planner{term: t, etcd: l.Etcd, health: l.Health, stepHealth: l.StepHealth}
	duties.Go(func() error { return plan.run(ctx) })
	auditor := &audit.Auditor{
		Store: l.Store, Voters: func() []wire.Member { return t.snapshot.Get().assignmentOf(t.self).Voters() }, Probe: t.Probe,
		Arrivals: &plan.arrivals, Outvoted: &plan.outvoted, Health: l.DataHealth,
	}
	duties.Go(func() error { return auditor.Run(ctx) })
	duties.Go(func() error { return l.watchForLaterState(ctx, t) })
	duties.Go(func() error { return t.keepNodeObjects(ctx) })
	duties.Go(func() error { return l.runQueue(ctx, t) })
	for _, hooks := range l.Hooks {
		if hooks.Duty != nil {
			duties.Go(func() error { return hooks.Duty(ctx, t) })
		}
	}
	return duties.Wait()
}

func (l *Leader) beginTerm(ctx context.Context) (*Term, error) {
	self := l.Self.Get()
	t := l.newTerm(ctx, self.ID)
	if err := t.refresh(); err != nil {
		return nil, err
	}
	if t.Registry().Revision == 0 {
		if err := errors.Join(l.found(ctx, self), t.refresh()); err != nil {
			return nil, err
		}
	}
	if err := t.Amend(func(r datastore.Registry) datastore.Change { return beginEpoch(r, self) }); err != nil {
		return nil, err
	}
	for _, hooks := range l.Hooks {
		if hooks.Begin != nil {
			if err := hooks.Begin(t); err != nil {
				return nil, err
			}
		}
	}
	_, err := t.Authorities()
	return t, err
}

// found gives a new etcd what makes it a cluster, and its founder a name.
func (l *Leader) found(ctx context.Context, self wire.Report) error {
	if !self.Founding.Founded || self.ClusterID != "" {
		return errors.New("the cluster's record is missing")
	}
	record := datastore.ClusterRecord{ID: strings.ToLower(rand.Text()[:16]), Settings: l.FirstSettings()}
	record.Settings.SeccompDefault = true
	record.Rollout.Release = self.Slots.Running.Release
	secrets, err := pki.NewSecrets()
	if err == nil {
		err = record.SealSecrets(l.Keys, secrets)
	}
	if err != nil {
		return fmt.Errorf("make the cluster's secrets: %w", err)
	}
	change := admission.Admit(datastore.Registry{Cluster: record}, admission.Arrival{Report: self, Full: true}, nil)
	if err := l.Store.Commit(ctx, 0, change); err != nil {
		return err
	}
	slog.Info("founded", "cluster", l.ClusterName, "id", record.ID)
	return nil
}

// CurrentTerm returns rpc.ErrNotLeader while the node does not lead.
func (l *Leader) CurrentTerm() (*Term, error) {
	if t := l.term.Load(); t != nil && t.ctx.Err() == nil {
		return t, nil
	}
	return nil, rpc.ErrNotLeader
}
