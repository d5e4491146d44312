package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Leader is the leader's part.
type Leader struct {
	Keys                  *pki.Keyring
	ClientFor             func(cluster.NodeID) *rpc.Client
	Degraded, Unavailable *health.Reporter

	term atomic.Pointer[term]
}

// term is what the leader knows for as long as it leads.
type term struct {
	*leader.Term
	client *kube.Client
	began  time.Time
	listed watch.Value[[]volume]
	// editing lets one change at a time at etcd, and placing one choice of nodes.
	editing, placing sync.Mutex

	mu sync.Mutex
	// written are the records that this term has stored, by volume. The list lags behind them.
	written map[string]arbiter.Record
	// heard and pods are by folder, and unplaced by volume.
	heard    map[string]hearing
	pods     map[string]arbiter.Pods
	unplaced map[string]string
}

var errStarting = errors.New("the leader has not read the mirrored volumes yet")

func (l *Leader) currentTerm() (*term, error) {
	if t := l.term.Load(); t != nil && t.listed.Get() != nil {
		return t, nil
	}
	return nil, errStarting
}

// Routes returns those that the leader answers.
func (l *Leader) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + wire.RouteReportCopy:  rpc.Command(l.Keys, l.report),
		"POST " + wire.RoutePromoteCopy: rpc.FullOnly(l.Keys, rpc.Command(l.Keys, l.promote)),
	}
}

// volumes leaves out those that go with their claims.
func (t *term) volumes() (all []volume) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range t.listed.Get() {
		if written := t.written[v.name]; written.Serial > v.record.Serial {
			v.record = written
		}
		if v.name != "" && !v.doomed {
			all = append(all, v)
		}
	}
	return all
}

func (t *term) survey() survey {
	s := surveyOf(t.Term)
	t.mu.Lock()
	defer t.mu.Unlock()
	s.began, s.heard, s.pods, s.unplaced = t.began, maps.Clone(t.heard), maps.Clone(t.pods), maps.Clone(t.unplaced)
	return s
}

func surveyOf(t *leader.Term) survey {
	registry := t.Registry()
	s := survey{now: time.Now(), began: time.Now(), epoch: registry.Cluster.ClusterEpoch.Number, nodes: map[string]machine{}}
	assignment, _ := t.Watch()
	for _, status := range t.NodeStatuses(registry) {
		record, _ := registry.Node(status.ID)
		_, votes := assignment.MemberOn(status.ID)
		if record.Leaving == nil {
			s.nodes[status.Name] = machine{PeerStatus: status, heard: t.HeardAt(status.ID), votes: votes, sentDown: registry.Cluster.SentDown(status.ID)}
		}
	}
	return s
}

// stored reads etcd itself, which the list lags behind.
func stored(ctx context.Context, t *leader.Term) (all []volume, _ error) {
	err := t.EditVolumes(ctx, func(pv *corev1.PersistentVolume) bool {
		if v := keepOfVolume(*pv); v.name != "" {
			all = append(all, v)
		}
		return false
	})
	return all, err
}

// edit changes the record that etcd has, and fails if anybody else does so meanwhile. That makes etcd the arbiter, whoever thinks that it leads.
func (t *term) edit(ctx context.Context, name string, change func(arbiter.Record) arbiter.Record) (next arbiter.Record, _ error) {
	t.editing.Lock()
	defer t.editing.Unlock()
	var before volume
	err := t.EditVolumes(ctx, func(pv *corev1.PersistentVolume) bool {
		if pv.Name != name {
			return false
		}
		if before = keepOfVolume(*pv); before.name == "" {
			return false
		}
		if next = change(before.record); countCurrent(next) < countCurrent(before.record) {
			next.SplitAt = time.Now().Unix()
		}
		SetRecord(pv, next)
		return next != before.record
	})
	if err != nil || before.name == "" {
		return arbiter.Record{}, cmp.Or(err, fmt.Errorf("the volume %s is gone", name))
	}
	if next.Copies != before.record.Copies {
		t.Record("the copies of the claim "+before.claimName()+" changed", "they are now "+listCopies(next))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.written[name] = next
	return next, nil
}

func countCurrent(r arbiter.Record) int {
	return len(slices.DeleteFunc(r.Copies[:], func(c arbiter.Copy) bool { return !c.Current }))
}

func listCopies(r arbiter.Record) string {
	var copies []string
	for _, c := range r.Copies {
		if c.Node != "" {
			copies = append(copies, map[bool]string{true: "current", false: "outdated"}[c.Current]+" on "+c.Node)
		}
	}
	return strings.Join(copies, " and ")
}

// report answers a node about its own copy only.
func (l *Leader) report(ctx context.Context, caller rpc.Caller, sent message) (answer order, _ error) {
	t, err := l.currentTerm()
	if err != nil {
		return answer, err
	}
	sender, _ := t.Registry().Node(caller.ID)
	holds := func(v volume) bool {
		own, _ := v.record.Sides(sent.Folder)
		return own != nil && (own.NodeID == caller.ID || own.Node == sender.Name && (sender.Full || own.NodeID == ""))
	}
	all := t.volumes()
	if !slices.ContainsFunc(all, holds) && sent.State != (arbiter.State{}) {
		// The node will give the copy up, so the list must not be merely late.
		if all, err = stored(ctx, t.Term); err != nil {
			return answer, err
		}
	}
	i := slices.IndexFunc(all, func(v volume) bool { return holds(v) && !v.doomed })
	if i < 0 {
		return answer, nil
	}
	v := all[i]
	t.note(sent)
	s, r := t.survey(), v.record
	decide := func(r arbiter.Record) arbiter.Record {
		if r.Epoch != s.epoch {
			return l.hear(r, v.name, sent, s.epoch)
		}
		r, answer.Granted = arbiter.Decide(r, sent.Report, s.peerOf(r, sent.Folder))
		return r
	}
	if decide(r) != r || r.Epoch != s.epoch || sent.Serial > r.Serial {
		if r, err = t.edit(ctx, v.name, decide); err != nil {
			return order{}, err
		}
	}
	own, peer := r.Sides(sent.Folder)
	if r.Epoch != s.epoch || own == nil {
		return order{Unsettled: r.Epoch != s.epoch}, nil
	}
	answer.Record, answer.Bound, answer.Peer, answer.Rate = r, v.bound, s.nodeOf(*peer).Address, s.rateFor(all, *own, *peer)
	if drawn := s.latest(*peer).Outline; drawn.For == own.Folder && drawn.Size <= deviceSize(r.Size) {
		answer.Outline = drawn.Outline
	}
	// DRBD takes 63 characters. Each pair of folders has its own, so a copy that was given up is locked out.
	answer.Secret = l.Keys.RepositoryPassword("mirror " + r.Copies[0].Folder + " " + r.Copies[1].Folder)[:48]
	answer.Sealed, err = l.Keys.Seal(sealPurpose+v.name, kube.Encode(r))
	return answer, err
}

func (t *term) note(sent message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heard[sent.Folder] = t.heard[sent.Folder].after(sent, time.Now())
}
