package leader

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/localmember"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

const replaceAfter = 5 * time.Minute

// world is all around the leader a: its etcd, Kubernetes, and machines that do as they are assigned.
type world struct {
	leader Leader
	t      *testing.T
	board  health.Board
	status watch.Value[datastore.Status]
	around watch.Value[wire.Surroundings]

	mu       sync.Mutex
	registry datastore.Registry
	members  []wire.Member
	// on has the switch of each machine that runs, and refused what ended its check-ins.
	on      map[string]context.CancelFunc
	refused map[string]error
	nodes   map[string]corev1.Node
	// budget, while it is set, holds every drain back.
	budget error
	claims map[string][]string
	// damaged is the machine whose etcd has other data than the rest.
	damaged string
	events  []string
	// volume is the one PersistentVolume, as etcd has it.
	volume []byte
}

// found starts a, and then the other machines, and waits until the cluster is at rest.
func found(t *testing.T, others ...string) *world {
	keys, err := pki.NewKeyring("home", pki.NewToken())
	if err != nil {
		t.Fatal(err)
	}
	w := &world{t: t, members: []wire.Member{voter("a")}, on: map[string]context.CancelFunc{}, refused: map[string]error{}, nodes: map[string]corev1.Node{}}
	var self watch.Value[wire.Report]
	self.Set(w.report("a", wiretest.Founded, func(s *wire.PeerStatus) { s.LocalMember = machine("a").LocalMember }))
	w.status.Set(datastore.Status{Member: 'a', Leader: 'a'})
	w.leader = Leader{
		Keys: keys, Store: w, Connect: func(*Term, *kube.Session) (NodeAPI, error) { return w, nil },
		FirstSettings: func() cluster.Settings { return cluster.Settings{ControlPlanes: 3, ReplaceAfter: replaceAfter} },
		Self:          &self, Etcd: &w.status, Surroundings: &w.around, Stale: new(watch.Value[localmember.StaleMember]), SetLeads: func(bool) {},
		Health: w.board.Reporter(), StepHealth: w.board.Reporter(), DataHealth: w.board.Reporter(), RolloutHealth: w.board.Reporter(),
	}
	watchtest.Run(t, w.leader.Run)
	watchtest.Pass(0) // So that all machines arrive together, and none before the term.
	for _, name := range append([]string{"a"}, others...) {
		w.switchOn(name)
	}
	watchtest.Pass(time.Minute)
	return w
}

func (w *world) report(name string, traits ...wiretest.Trait) wire.Report {
	r := machine(name, append([]wiretest.Trait{wiretest.Blank}, traits...)...).Report
	r.Hostname, r.Ready, r.Fitness.Role = name, true, cluster.RoleAuto
	return r
}

// locked runs a change, and notes an event unless that is empty.
func (w *world) locked(event string, change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change(); event != "" {
		w.events = append(w.events, event)
	}
}

func (w *world) switchOn(name string) {
	watchtest.Run(w.t, func(ctx context.Context) error {
		ctx, switchOff := context.WithCancel(ctx)
		defer switchOff()
		w.locked("", func() { w.on[name] = switchOff })
		report, have := w.report(name), ""
		for report.Boot = time.Now().String(); ctx.Err() == nil; {
			answer, err := w.leader.CheckIn(ctx, rpc.Caller{Peer: pki.Peer{ID: report.ID, Full: true}}, wire.CheckIn{Report: report, Have: have})
			if err != nil {
				w.locked("", func() { w.refused[name] = err })
				watch.Wait(ctx, time.Second)
				continue
			}
			if have == "" {
				w.locked("", func() {
					node := w.nodes[name]
					node.Name = name
					w.nodes[name] = node
				})
			}
			member, assigned := answer.Value.MemberOn(report.ID)
			have, report.LocalMember = answer.Digest, wire.LocalMember{PeerName: member.PeerName, HoldsData: assigned}
			if answer.Value.EndBoot == report.Boot {
				w.locked("down:"+name, func() { delete(w.on, name) })
				if answer.Value.PowerOff {
					return nil
				}
				if watch.Wait(ctx, 30*time.Second) {
					w.locked("up:"+name, func() { w.on[name], report.Boot = switchOff, time.Now().String() })
				}
			}
		}
		return nil
	})
}

func (w *world) switchOff(name string) {
	w.locked("", func() {
		w.on[name]()
		delete(w.on, name)
	})
}

// expect compares what has happened since it was last called.
func (w *world) expect(after time.Duration, events string) {
	w.t.Helper()
	if got := w.eventsAfter(after); got != events {
		w.t.Fatalf("got %q, want %q", got, events)
	}
}

func (w *world) eventsAfter(after time.Duration) (events string) {
	watchtest.Pass(after)
	w.locked("", func() { events, w.events = strings.Join(slices.Compact(w.events), " "), nil })
	return events
}

// labelled names the Nodes that Kubernetes shows as the control plane.
func (w *world) labelled() (names string) {
	nodes, _ := w.OurNodes(w.t.Context())
	for _, node := range nodes {
		if _, has := node.Labels[controlPlaneLabel]; has {
			names += node.Name
		}
	}
	return names
}

func nameAt(address netip.Addr) string { return string(rune(address.As4()[3])) }

// memberAt needs the lock.
func (w *world) memberAt(address netip.Addr) uint64 {
	member, _ := wire.Assignment{Members: w.members}.MemberOn(cluster.NodeID(nameAt(address)))
	return member.ID
}

func (w *world) Revision(ctx context.Context) (int64, error) {
	registry, err := w.Load(ctx)
	return registry.Revision, err
}

func (w *world) Load(context.Context) (registry datastore.Registry, _ error) {
	w.locked("", func() { registry = w.registry })
	return registry, nil
}

func (w *world) Commit(_ context.Context, revision int64, change datastore.Change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if revision != w.registry.Revision {
		return datastore.ErrChanged
	}
	w.registry = w.registry.After(change)
	w.registry.Revision++
	return nil
}

func (w *world) Members(context.Context) (members []wire.Member, _ error) {
	w.locked("", func() { members = slices.Clone(w.members) })
	return members, nil
}

func (w *world) StatusAt(_ context.Context, address netip.Addr) (datastore.Status, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.on[nameAt(address)] != nil {
		return datastore.Status{Member: w.memberAt(address), Leader: 'a'}, nil
	}
	return datastore.Status{}, errors.New("no route to host")
}

func (w *world) AddLearner(_ context.Context, _ netip.Addr, node cluster.NodeID) error {
	w.locked("add:"+string(node), func() {
		// As in etcd, no ID is used twice. Its low byte stays the machine's letter.
		member := learner(string(node), true)
		member.ID |= uint64(w.registry.Revision) << 8
		w.members = append(w.members, member)
	})
	return nil
}

func (w *world) Promote(_ context.Context, member uint64) error {
	w.locked("promote:"+string(rune(byte(member))), func() {
		w.members[slices.IndexFunc(w.members, func(m wire.Member) bool { return m.ID == member })].Learner = false
	})
	return nil
}

func (w *world) Remove(_ context.Context, _ netip.Addr, member uint64) error {
	name := string(rune(byte(member)))
	w.locked("remove:"+name, func() {
		if w.members = slices.DeleteFunc(w.members, func(m wire.Member) bool { return m.ID == member }); w.damaged == name {
			w.damaged = "" // It syncs anew.
		}
	})
	return nil
}

func (w *world) HandOver(_ context.Context, to uint64) error {
	w.locked("hand-over", func() { w.status.Set(datastore.Status{Member: 'a', Leader: to}) })
	return nil
}

func (*world) HangUp(func(netip.Addr) bool) {}

func (*world) Usage(context.Context) (datastore.Usage, error) { return datastore.Usage{}, nil }

func (w *world) DigestAt(_ context.Context, address netip.Addr, _ int64) (member uint64, digest datastore.Digest, _ error) {
	w.locked("", func() { member, digest.Behind = w.memberAt(address), w.damaged == nameAt(address) })
	return member, digest, nil
}

func (w *world) OurNodes(context.Context) (nodes []corev1.Node, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(w.nodes)) {
		nodes = append(nodes, w.nodes[name])
	}
	return nodes, nil
}

func (w *world) DeleteNode(_ context.Context, node corev1.Node) error {
	w.locked("delete:"+node.Name, func() { delete(w.nodes, node.Name) })
	return nil
}

func (w *world) CopyNode(_ context.Context, from, to string) error {
	w.locked("", func() {
		if node, there := w.nodes[from]; there {
			delete(w.nodes, from)
			node.Name = to
			w.nodes[to] = node
		}
	})
	return nil
}

func (w *world) Objects(_ context.Context, _ string, visit func(datastore.Object) error) error {
	var volume []byte
	if w.locked("", func() { volume = w.volume }); volume == nil {
		return nil
	}
	return visit(datastore.Object{Key: "the volume", Value: volume})
}

func (w *world) Replace(_ context.Context, object datastore.Object) error {
	w.locked("rebind", func() { w.volume = object.Value })
	return nil
}

func (w *world) SetNodeLabels(_ context.Context, name string, labels map[string]*string) error {
	w.locked("", func() {
		node := w.nodes[name]
		if node.Labels = nil; labels[controlPlaneLabel] != nil {
			node.Labels = map[string]string{controlPlaneLabel: ""}
		}
		w.nodes[name] = node
	})
	return nil
}

func (*world) TaintAsEdge(context.Context, corev1.Node, bool) error { return nil }
func (*world) TaintAsFull(context.Context, corev1.Node, bool) error { return nil }

func (w *world) DrainForReboot(ctx context.Context, name string, _ bool) error {
	return w.DrainForRemoval(ctx, name)
}

func (w *world) DrainForRemoval(_ context.Context, name string) (obstacle error) {
	w.locked("drain:"+name, func() { obstacle = w.budget })
	return obstacle
}

func (w *world) Uncordon(_ context.Context, name string) error {
	w.locked("uncordon:"+name, func() {})
	return nil
}

func (w *world) StakesOn(_ context.Context, node string) (stakes wire.Stakes, _ error) {
	w.locked("", func() { stakes.Claims = w.claims[node] })
	return stakes, nil
}

func (*world) StakesSince(context.Context, time.Time) (wire.Stakes, error) { return wire.Stakes{}, nil }
