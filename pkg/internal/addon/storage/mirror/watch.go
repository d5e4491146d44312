package mirror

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

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
)

const (
	watchPeriod = time.Second
	// podsPeriod is how often a volume's pods are looked at while nothing happens, and placePeriod how often a node is sought for a copy.
	podsPeriod, placePeriod = 30 * time.Second, 10 * time.Second
	// tellAfter keeps a moment's trouble from being a condition.
	tellAfter = 15 * time.Second
)

// Lead works for the length of a term. Without mirrored volumes it only waits for one.
func (l *Leader) Lead(ctx context.Context, of *leader.Term, client *kube.Client) error {
	t := &term{
		Term: of, client: client, began: time.Now(),
		written: map[string]arbiter.Record{}, heard: map[string]hearing{}, pods: map[string]arbiter.Pods{}, unplaced: map[string]string{},
	}
	l.term.Store(t)
	defer l.term.CompareAndSwap(t, nil)
	defer l.Degraded.Clear()
	defer l.Unavailable.Clear()
	var loops sync.WaitGroup
	defer loops.Wait()
	follow := &kube.Mirror[corev1.PersistentVolume, volume]{
		Client: client, Resource: corev1.SchemeGroupVersion.WithResource("persistentvolumes"), LabelSelector: kube.MirroredLabel, Keep: keepOfVolume, Into: &t.listed,
	}
	loops.Go(func() { _ = follow.Run(ctx) }) // It only ends with ctx.
	// Each has a loop of its own, since a node that is slow to offer room must not hold up a failover.
	for _, round := range []func(context.Context, *term){new(podWatcher).round, (&rebuilder{Leader: l}).round, (&teller{Leader: l}).round} {
		loops.Go(func() {
			for pause := watchPeriod; ; pause = watchPeriod {
				listed, changed := t.listed.Watch()
				if round(ctx, t); len(listed) == 0 {
					pause = time.Hour
				}
				if !watch.Wait(ctx, pause, changed) {
					return
				}
			}
		})
	}
	return nil
}

// rebuilder sees to it that each volume has two copies, on nodes that are in the cluster.
type rebuilder struct {
	*Leader
	triedAt map[string]time.Time
}

func (b *rebuilder) round(ctx context.Context, t *term) {
	tried := map[string]time.Time{}
	for _, v := range t.volumes() {
		s := t.survey()
		var err error
		if s.follow(v.record) != v.record {
			_, err = t.edit(ctx, v.name, s.follow)
		}
		wanted := false
		for _, c := range v.record.Copies {
			if node := s.nodeOf(c); c.Folder != "" && node.ID != "" && node.Live() && s.latest(c).at.IsZero() {
				_, _ = b.roomOn(ctx, node) // It is a hint, for a node that has yet to hear of its copy.
			}
			if v.record.Epoch != s.epoch || !arbiter.WantsNewPeer(v.record, s.latest(c).Report, s.peerOf(v.record, c.Folder)) {
				continue
			}
			if wanted, tried[v.name] = true, b.triedAt[v.name]; time.Since(tried[v.name]) > placePeriod {
				tried[v.name], err = time.Now(), errors.Join(err, b.rebuild(ctx, t, v, c))
			}
		}
		t.mu.Lock()
		if err != nil {
			t.unplaced[v.name] = err.Error()
		} else if !wanted {
			delete(t.unplaced, v.name)
		}
		t.mu.Unlock()
	}
	b.triedAt = tried
}

func (b *rebuilder) rebuild(ctx context.Context, t *term, v volume, kept arbiter.Copy) error {
	t.placing.Lock()
	defer t.placing.Unlock()
	fresh, err := b.placeBeside(ctx, t, kept, v.claim, t.survey().latest(kept).Used)
	if err != nil {
		return err
	}
	t.mu.Lock()
	t.heard[fresh.Folder] = hearing{fitAt: time.Now()}
	t.mu.Unlock()
	_, err = t.edit(ctx, v.name, func(r arbiter.Record) arbiter.Record {
		if s := t.survey(); arbiter.WantsNewPeer(r, s.latest(kept).Report, s.peerOf(r, kept.Folder)) {
			return r.Replace(kept.Folder, fresh)
		}
		return r
	})
	return err
}

// teller turns the volumes' states into conditions and events.
type teller struct {
	*Leader
	warner kube.Warner
	// since is when each volume was first seen out of sync.
	since map[string]time.Time
}

func (e *teller) round(ctx context.Context, t *term) {
	var degraded, unavailable []string
	var warnings []kube.Warning
	s, since, folders := t.survey(), map[string]time.Time{}, map[string]bool{}
	for _, v := range t.volumes() {
		folders[v.record.Copies[0].Folder], folders[v.record.Copies[1].Folder] = true, true
		m := s.describe(v)
		if m.State == api.MirrorInSync || m.State == api.MirrorStarting {
			continue
		}
		if since[v.name] = cmp.Or(e.since[v.name], s.now); s.now.Sub(since[v.name]) < tellAfter {
			continue
		}
		warning := kube.Warning{About: v.claim, Reason: string(health.MirrorDegraded)}
		switch m.State {
		case api.MirrorCatchingUp:
			warning.Message = fmt.Sprintf("the claim %s has one copy until the other has caught up", m.Claim)
			degraded = append(degraded, warning.Message)
		case api.MirrorOneCopy:
			warning.Message = fmt.Sprintf("the claim %s is down to one copy: %s", m.Claim, m.Why)
			degraded = append([]string{warning.Message}, degraded...)
		default:
			warning.Reason, warning.Message = string(health.MirrorUnavailable), fmt.Sprintf("no copy of the claim %s can be used: %s", m.Claim, m.Why)
			unavailable = append(unavailable, warning.Message)
		}
		warnings = append(warnings, warning)
	}
	e.since = since
	e.Degraded.Set(conditionOf(health.MirrorDegraded, degraded,
		"Its pods run on. A copy that returns catches up, and one that is gone for ten minutes is built again on another machine, if one has room."))
	e.Unavailable.Set(conditionOf(health.MirrorUnavailable, unavailable,
		"Its pods wait. Bring back the machine with the current copy. If that is gone for good, run `nodeinit volume promote` to go on with the other, or `nodeinit volume restore`."))
	if err := e.warner.Warn(ctx, t.client, warnings); err != nil {
		slog.Debug("cannot record an event", "error", err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.heard, func(folder string, h hearing) bool {
		return !folders[folder] && s.now.Sub(h.at) > freshFor && s.now.Sub(h.fitAt) > freshFor
	})
}

func conditionOf(code health.Code, causes []string, remedy string) health.Condition {
	if len(causes) == 0 {
		return health.Condition{}
	}
	cause := causes[0]
	if len(causes) > 1 {
		cause += fmt.Sprintf(" (and %d more)", len(causes)-1)
	}
	return health.Condition{Code: code, Cause: health.Printable(cause), Remedy: remedy}
}

// Mirrors describes each volume. It returns none unless this node leads.
func (l *Leader) Mirrors() (all []api.Mirror) {
	if t, err := l.currentTerm(); err == nil {
		s := t.survey()
		for _, v := range t.volumes() {
			all = append(all, s.describe(v))
		}
	}
	slices.SortStableFunc(all, func(a, b api.Mirror) int { return cmp.Compare(a.Claim, b.Claim) })
	return all
}

// Duties is the hook that keeps the last good copy of a volume from being taken down. It works without the API server.
func (l *Leader) Duties(ctx context.Context, of *leader.Term) map[cluster.NodeID]cluster.Duties {
	all, unread := stored(ctx, of)
	s := surveyOf(of)
	if t, err := l.currentTerm(); err == nil {
		if s = t.survey(); unread != nil {
			all, unread = t.volumes(), nil
		}
	}
	duties := s.duties(all)
	for _, node := range s.nodes {
		if unread != nil {
			duties[node.ID] = cluster.Duties{LastCopy: "a volume, for all that the leader can read,", Passing: true}
		}
	}
	return duties
}

// State returns the last that the node of a copy has said, which is zero if that was long ago.
func (l *Leader) State(node, folder string) arbiter.Report {
	t, err := l.currentTerm()
	if err != nil {
		return arbiter.Report{}
	}
	return t.survey().latest(arbiter.Copy{Node: node, Folder: folder}).Report
}

// ErrGrowing is Grow's answer until the file system is as large as was asked.
var ErrGrowing = errors.New("the volume is being enlarged")

// Grow has a volume enlarged. One that no pod uses grows as it is next mounted.
func (l *Leader) Grow(ctx context.Context, name string, size int64) error {
	t, err := l.currentTerm()
	if err != nil {
		return err
	}
	if size > MaxSize {
		return errTooLarge
	}
	s := t.survey()
	r, err := t.edit(ctx, name, func(r arbiter.Record) arbiter.Record {
		if r.Size < size && r.Epoch == s.epoch {
			r.Size, r.Serial = size, r.Serial+1
		}
		return r
	})
	if user, _ := r.Sides(r.User); err == nil && (r.Size < size || user != nil && s.latest(*user).Grown < deviceSize(size)) {
		return ErrGrowing
	}
	return err
}
