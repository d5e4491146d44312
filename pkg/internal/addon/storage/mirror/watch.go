package mirror

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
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
