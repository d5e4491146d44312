package coordinator

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/follower"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// world is the real coordinator and real followers, around an etcd, a queue and machines in memory. Its leader is a.
// A machine whose name starts with w has a worker token, and those up to c vote.
type world struct {
	t           *testing.T
	token       string
	keys        *pki.Keyring
	coordinator Coordinator
	news        watch.Value[int]
	self        watch.Value[wire.Report]
	resign      func()

	mu       sync.Mutex
	registry datastore.Registry
	blobs    map[string][]byte
	machines map[string]*machine
	taints   map[string][]string
	events   []string
}

// machine refuses the flag bad, is cut off by the subnet 203.0.113.0/24 and by /etc/sysctl.d/cut.conf, and cannot write /etc/bad.
type machine struct {
	w          *world
	name, dir  string
	card       string
	assignment watch.Value[wire.Assignment]
	contact    watch.Value[wire.Contact]
	self       watch.Value[wire.Report]
	seed       watch.Value[*seed.Seed]
	// The world's lock is for these.
	off     func()
	heard   wire.Report
	heardAt time.Time
	boots   int
	args    slots.KernelArgs
	setup   *health.Reporter
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inWorld(t *testing.T, card string, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, token: pki.NewToken(), blobs: map[string][]byte{}, machines: map[string]*machine{}, taints: map[string][]string{}}
		var err error
		w.keys, err = pki.NewKeyring("home", w.token)
		must(t, err)
		w.registry.Revision, w.registry.Cluster.Settings = 1, keys.SettingsOf(w.seedWith("a", card).Config).WithDefaultRanges(nil).Trusting(nil)
		w.self.Set(wire.Report{ID: "a", HoldsVIP: true, LAN: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
		w.coordinator = Coordinator{Keys: w.keys, Blobs: w, Self: &w.self, Health: new(health.Board).Reporter()}
		w.elect()
		watchtest.Run(t, w.runQueue)
		for _, name := range []string{"a", "b", "c", "d", "w"} {
			w.add(name, card)
		}
		watchtest.Pass(time.Minute)
		w.happened()
		test(w)
	})
}

// start runs a part until its result is called, or the test ends.
func (w *world) start(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(w.t.Context())
	done := watchtest.Run(w.t, func(context.Context) error { return run(ctx) })
	return sync.OnceFunc(func() {
		cancel()
		<-done
	})
}

func (w *world) elect() {
	if w.resign != nil {
		w.resign()
	}
	w.resign = w.start(func(ctx context.Context) error {
		return w.coordinator.Lead(ctx, w, func(_ context.Context, node string, remove, add []string) error {
			w.locked(func() { w.taints[node] = append(without(w.taints[node], slices.Concat(remove, add)), add...) })
			return nil
		})
	})
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) note(event string) { w.locked(func() { w.events = append(w.events, event) }) }

func (w *world) happened() (events string) {
	w.locked(func() { events, w.events = strings.Join(w.events, " "), nil })
	return events
}

func (w *world) seedWith(name, text string) *seed.Seed {
	s, err := seed.Parse(seed.Files{"user-data": []byte("nodeinit:\n  cluster: home\n  token: " + w.token + "\n  " + text)})
	if err == nil && name[0] == 'w' {
		s, _, err = s.Derive(seed.ForWorkers)
	}
	if err != nil {
		panic(err)
	}
	return s
}

func (w *world) add(name, card string) {
	m := &machine{w: w, name: name, dir: w.t.TempDir(), card: card}
	w.locked(func() {
		w.machines[name] = m
		w.registry.Nodes = append(slices.Clone(w.registry.Nodes), datastore.NodeRecord{ID: cluster.NodeID(name), Name: name, Full: name[0] != 'w'})
	})
	m.switchOn()
}

func (w *world) machine(name string) (m *machine) {
	w.locked(func() { m = w.machines[name] })
	return m
}

func (m *machine) switchOff() {
	var off func()
	if m.w.locked(func() { off, m.off = m.off, nil }); off != nil {
		off()
	}
}

func (m *machine) switchOn() {
	m.switchOff()
	w, board := m.w, new(health.Board)
	var boot string
	w.locked(func() {
		m.boots++
		m.args.Stage = m.args.Stage.AfterBoot()
		boot, m.setup = fmt.Sprint(m.boots), board.Reporter()
	})
	m.assignment.Set(wire.Assignment{})
	m.contact.Set(wire.Contact{})
	m.self.Set(wire.Report{ID: cluster.NodeID(m.name), Boot: boot, Ready: true})
	f := &follower.Follower{
		File: follower.File(datadir.Home(m.dir)), Boot: boot, Machine: m, Units: m, Loader: m, Board: board,
		Self: &m.self, Assignment: &m.assignment, Contact: &m.contact, Reached: new(watch.Value[bool]),
		SetStatus: func(status wire.ConfigStatus) { m.self.Update(func(r *wire.Report) { r.Config = status }) },
	}
	woken, err := f.Wake(w.seedWith(m.name, m.card), boot != "1")
	if err != nil {
		panic(err)
	}
	m.seed.Set(woken)
	f.Connect(follower.Link{Leader: m})
	stopFollowing, stopCheckingIn := w.start(f.Run), w.start(m.checkIn)
	w.locked(func() { m.off = func() { stopFollowing(); stopCheckingIn() } })
}

func (m *machine) checkIn(ctx context.Context) error {
	for cutOff := m.seed.Get().Config.Subnet.String() == "203.0.113.0/24"; !cutOff; {
		if slices.ContainsFunc(m.seed.Get().Host.Files, func(f hostconf.File) bool { return strings.Contains(f.Path, "sysctl.d/cut") }) {
			watch.Wait(ctx, 7*time.Second) // That is how long a check-in takes to fail.
			m.contact.Set(wire.Contact{})
			break
		}
		self, changed := m.self.Watch()
		var isNews bool
		m.w.locked(func() {
			isNews, m.heard, m.heardAt = m.heard.Config != self.Config || time.Since(m.heardAt) > wire.SilentAfter, self, time.Now()
			m.w.registry.Nodes = slices.Clone(m.w.registry.Nodes)
			m.w.registry.Nodes[slices.IndexFunc(m.w.registry.Nodes, func(n datastore.NodeRecord) bool { return n.Name == m.name })].Config = self.Config.Has
		})
		if m.contact.Set(wire.Contact{Leader: netip.MustParseAddr("192.0.2.1")}); isNews {
			m.w.news.Update(func(n *int) { *n++ })
		}
		if !watch.Wait(ctx, wire.CheckInHold, changed) {
			break
		}
	}
	return nil
}

func (m *machine) caller() rpc.Caller {
	return rpc.Caller{Peer: pki.Peer{ID: cluster.NodeID(m.name), Full: m.name[0] != 'w'}}
}

func (m *machine) Offer(ctx context.Context, _ netip.Addr, card revision.Card) error {
	_, err := m.w.coordinator.TakeCard(ctx, m.caller(), bytes.NewReader(kube.Encode(card)))
	return err
}

func (m *machine) Fetch(ctx context.Context, _ netip.Addr) (revision.Document, error) {
	return m.w.coordinator.Document(ctx, m.caller(), nil)
}

func (*machine) Vet(context.Context, *seed.Seed) error { return nil }
func (*machine) Hide([]string)                         {}
func (*machine) Try([]units.Name)                      {}

func (m *machine) Take(_ context.Context, s *seed.Seed) {
	var condition health.Condition
	if slices.ContainsFunc(s.Host.Files, func(f hostconf.File) bool { return f.Path == "/etc/bad" }) {
		condition = health.Condition{Code: health.HostSetupFailed, Cause: "cannot write /etc/bad"}
	}
	m.w.locked(func() { m.setup.Set(condition) })
	m.seed.Set(s)
	m.w.note(m.name)
}

func (m *machine) Exits(_ context.Context, name units.Name) (uint32, bool, error) {
	if slices.Contains(m.seed.Get().Config.ExtraArgs[config.Component(name)], "--bad") {
		return uint32(time.Now().Unix() - time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Unix()), true, nil
	}
	return 0, false, nil
}

func (*machine) LastWords(context.Context, units.Name) string { return "unknown flag: --bad" }

func (m *machine) Reboot(context.Context) error {
	m.w.note("reboot:" + m.name)
	watchtest.Run(m.w.t, func(ctx context.Context) error {
		if m.switchOff(); watch.Wait(ctx, 30*time.Second) {
			m.switchOn()
		}
		return nil
	})
	return nil
}

// runQueue has the real planner take the machines down.
func (w *world) runQueue(ctx context.Context) error {
	for ended := map[string]bool{}; watch.Wait(ctx, time.Second); {
		registry := w.Registry()
		if len(registry.Cluster.Queue) == 0 {
			continue
		}
		view := nodeop.View{Chores: map[int64]error{}}
		for _, seen := range w.NodeStatuses(registry) {
			view.Nodes = append(view.Nodes, nodeop.Node{ID: seen.ID, Name: seen.Name, Voter: seen.Name <= "c", EtcdUp: seen.Live(), Live: seen.Live(), Ready: seen.Ready, Boot: seen.Boot})
		}
		for _, op := range registry.Cluster.Queue {
			view.Chores[op.ID] = nil
			if m := w.machine(string(op.Node)); op.Stage == nodeop.Down && op.EndBoot == m.self.Get().Boot && !ended[m.name+op.EndBoot] {
				ended[m.name+op.EndBoot] = true
				_ = m.Reboot(ctx)
			}
		}
		_ = w.Amend(func(r datastore.Registry) datastore.Change {
			r.Cluster.Queue = nodeop.Next(r.Cluster.Queue, view).Queue
			return datastore.Change{Cluster: r.Cluster}
		})
	}
	return nil
}

func (w *world) Registry() (registry datastore.Registry) {
	w.locked(func() { registry = w.registry })
	return registry
}

func (w *world) Amend(plan func(datastore.Registry) datastore.Change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if change := plan(w.registry); change.Alters(w.registry) {
		w.registry = w.registry.After(change)
		w.registry.Revision++
		w.news.Update(func(n *int) { *n++ })
	}
	return nil
}

func (w *world) NodeStatuses(registry datastore.Registry) (nodes []wire.PeerStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, record := range registry.Nodes {
		m := w.machines[record.Name]
		seen := wire.PeerStatus{Report: m.heard, Full: record.Full}
		if time.Since(m.heardAt) > wire.SilentAfter {
			seen = wire.PeerStatus{Full: record.Full, LostAt: m.heardAt.Add(time.Nanosecond)}
		}
		seen.ID, seen.Name = record.ID, record.Name
		nodes = append(nodes, seen)
	}
	return nodes
}

func (w *world) Watch() (wire.Assignment, []<-chan struct{}) {
	_, changed := w.news.Watch()
	return wire.Assignment{Members: []wire.Member{{Node: "a"}, {Node: "b"}, {Node: "c"}}}, []<-chan struct{}{changed}
}

func (*world) Record(string, string) {}

func (w *world) OrderConfig(orders map[cluster.NodeID]wire.ConfigOrder) {
	for id, order := range orders {
		w.machine(string(id)).assignment.Set(wire.Assignment{Config: order})
	}
}

func (w *world) PutBlob(_ context.Context, name string, data []byte) error {
	w.locked(func() { w.blobs[name] = data })
	return nil
}

func (w *world) Blob(_ context.Context, name string) (data []byte, _ error) {
	w.locked(func() { data = w.blobs[name] })
	return data, nil
}

func (w *world) KeepBlobs(_ context.Context, keep func(string) bool) error {
	w.locked(func() { maps.DeleteFunc(w.blobs, func(name string, _ []byte) bool { return !keep(name) }) })
	return nil
}

func (w *world) order(text string, change func(*revision.Order)) (api.ConfigPlan, error) {
	s := w.seedWith("operator", text)
	values, err := keys.Of(s)
	must(w.t, err)
	order := revision.Order{Values: values, Hostname: s.Hostname, PodCIDR: s.Config.PodCIDR, Author: "me"}
	if change != nil {
		change(&order)
	}
	return w.coordinator.Apply(w.t.Context(), rpc.Caller{}, bytes.NewReader(kube.Encode(order)))
}

func (w *world) status() (status api.Status) {
	for _, seen := range w.NodeStatuses(w.Registry()) {
		status.Nodes = append(status.Nodes, api.Node{ID: string(seen.ID), Name: seen.Name, Boot: seen.Boot})
	}
	w.coordinator.Describe(&status)
	return status
}

// settle returns how long the rollout took, and why it failed if it did.
func (w *world) settle() (took time.Duration, failure string) {
	w.t.Helper()
	began := time.Now()
	for watchtest.Pass(0); ; watchtest.Pass(time.Second) {
		if config := w.status().Config; config != nil && config.Waiting == "" {
			return time.Since(began), config.Failure
		} else if time.Since(began) > 2*time.Hour {
			w.t.Fatalf("it is stuck at %+v", config)
		}
	}
}

func (w *world) apply(text string) (took time.Duration, failure string) {
	w.t.Helper()
	_, err := w.order(text, nil)
	must(w.t, err)
	return w.settle()
}

// expectAll compares what each machine runs with.
func (w *world) expectAll(get func(*seed.Seed) any, want string) {
	w.t.Helper()
	var got []string
	for _, seen := range w.NodeStatuses(w.Registry()) {
		got = append(got, fmt.Sprint(get(w.machine(seen.Name).seed.Get())))
	}
	if strings.Join(got, " ") != want {
		w.t.Fatalf("the machines have %q, want %q", got, want)
	}
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

func (m *machine) EditArgs(edit func(slots.KernelArgs) slots.KernelArgs) (args slots.KernelArgs, _ error) {
	m.w.locked(func() {
		m.args = edit(m.args)
		args = m.args
	})
	return args, nil
}
