package mirror

import (
	"context"
	"errors"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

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
