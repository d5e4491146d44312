package rollout

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

func release(version, kubernetes, etcd string) cluster.Release {
	return cluster.Release{Version: version, Kubernetes: kubernetes, Etcd: etcd, Storage: 1, OldestReader: 1}
}

var (
	releaseA = release("a", "v1.37.2", "3.7.4")
	releaseB = release("b", "v1.38.0", "3.7.4")
)

func bundleOf(r cluster.Release, arch string) cluster.Bundle {
	return cluster.Bundle{Release: r, Arch: arch, Digest: r.Version + "/" + arch, Key: "key"}
}

// machine is a node as it really is.
type machine struct {
	Node
	off, armed bool
	// kubelet is true once the node has been let start it in this boot.
	kubelet bool
	boots   int
	// steps counts what it has done in this boot.
	steps int
}

// trialSteps stands for the trial's timeout.
const trialSteps = 20

// world is a cluster that follows the planner.
type world struct {
	state    State
	machines []*machine
	leader   cluster.NodeID
	etcdData string
	serial   int64
	// blocked keeps drains from finishing.
	blocked bool
	// busy is an order that has the turn.
	busy    string
	waiting string
	duties  map[cluster.NodeID]cluster.Duties
	// rebooted lists the nodes that were ordered down, and "→NAME" for each hand-over.
	rebooted []string
}

func newWorld(voters, workers int) *world {
	w := &world{state: State{Release: releaseA}, leader: "n1", etcdData: "3.7.0", serial: 1}
	for i := range voters + workers {
		w.add(releaseA).Member = i < voters
	}
	w.startKubelets()
	return w
}

func (w *world) add(r cluster.Release) *machine {
	name := fmt.Sprint("n", len(w.machines)+1)
	m := &machine{Node: Node{ID: cluster.NodeID(name), Name: name, Arch: "amd64", Release: r}}
	m.Slots = cluster.Slots{Running: bundleOf(r, m.Arch), Keys: []string{"key"}}
	w.machines = append(w.machines, m)
	return m
}

func (w *world) machine(id cluster.NodeID) *machine {
	return find(w.machines, func(m *machine) bool { return m.ID == id })
}

func (w *world) view() View {
	v := View{Leader: w.leader, EtcdData: w.etcdData, Serial: w.serial, Busy: w.busy, Duties: w.duties}
	for _, m := range w.machines {
		n := m.Node
		n.Boot, n.Healthy, n.CanLead = fmt.Sprint("boot", m.boots), m.kubelet && !m.Slots.Trial, true
		if m.off {
			n = Node{ID: m.ID, Name: m.Name, Arch: m.Arch, Release: m.Release, Member: m.Member, Silent: m.Silent}
		}
		v.Nodes = append(v.Nodes, n)
	}
	return v
}

func (w *world) store(s State) {
	encoded, _ := json.Marshal(s)
	w.state = State{}
	_ = json.Unmarshal(encoded, &w.state)
	w.serial++
}

// order upgrades to a release, or with none rolls back.
func (w *world) order(options Options, to ...cluster.Release) error {
	order := Order{Options: options}
	for _, r := range to {
		order.Bundles = append(order.Bundles, bundleOf(r, "amd64"))
	}
	plan, err := Accept(w.state, w.view(), order)
	if err == nil {
		w.store(plan.State)
		leader := w.machine(w.leader)
		leader.Slots.Uploads = append(leader.Slots.Uploads, plan.Missing...)
	}
	return err
}

// plan is one round of the leader's, and returns the nodes that it orders down.
func (w *world) plan() (down []*machine) {
	v := w.view()
	v.Chores, v.Backup = map[cluster.NodeID]error{}, "backup"
	for _, move := range w.state.Upgrades {
		if v.Chores[move.Node] = nil; move.Stage == Drain && w.blocked {
			v.Chores[move.Node] = errors.New("the budget of web allows no disruption")
		}
	}
	step := Next(w.state, v)
	for _, move := range step.State.Upgrades {
		if move.Stage == Boot && w.state.UpgradeOf(move.Node).Stage != Boot {
			down, w.rebooted = append(down, w.machine(move.Node)), append(w.rebooted, string(move.Node))
		}
	}
	w.store(step.State)
	if w.waiting = step.Waiting; step.HandOver != "" {
		w.leader, w.rebooted = step.HandOver, append(w.rebooted, "→"+string(step.HandOver))
	}
	return down
}

func (w *world) startKubelets() {
	for _, m := range w.machines {
		m.kubelet = !m.off && (m.kubelet || w.state.Hold(m.Node, w.view().Nodes).Code == "")
	}
}

func (m *machine) swapSlots() {
	m.Slots.Running, m.Slots.Idle = m.Slots.Idle, m.Slots.Running
	m.Release = m.Slots.Running.Release
}

func (m *machine) powerOff() { m.off, m.kubelet, m.Silent = true, false, time.Second }

func (m *machine) giveUp() {
	m.Slots.GaveUp = "it was not healthy"
	m.powerOff()
}

// powerOn does what GRUB does.
func (m *machine) powerOn() {
	if m.armed || m.Slots.Trial {
		m.swapSlots()
	}
	m.off, m.Silent, m.boots, m.steps = false, 0, m.boots+1, 0
	m.Slots.Trial, m.armed, m.Slots.Work = m.armed, false, cluster.Work{}
}

// work takes a machine one step further.
func (w *world) work(m *machine) {
	m.steps++
	switch move := w.state.UpgradeOf(m.ID); {
	case m.off:
		m.powerOn()
	case m.Slots.Trial && !m.kubelet && m.steps > trialSteps:
		m.giveUp()
	case m.Slots.Trial:
		m.Slots.Trial = !m.kubelet
	case move.ID == 0 || move.Stage == Uncordon || move.Stage == Boot && move.EndBoot != fmt.Sprint("boot", m.boots):
	case m.Slots.Work.NodeUpgrade != move.ID:
		if sources := Sources(w.view().Nodes, move.Digest); len(sources) > 0 {
			m.Slots.Idle = find(sources[0].Slots.Bundles(), func(b cluster.Bundle) bool { return b.Digest == move.Digest })
			m.Slots.Work, m.Slots.GaveUp = cluster.Work{NodeUpgrade: move.ID, Written: true}, ""
		}
	case move.Stage == Boot:
		m.armed = true
		m.powerOff()
	}
}

// run goes on until nothing more happens. meddle, if any, may act instead of a machine.
func (w *world) run(meddle func(*machine) bool) {
	for range 40 * len(w.machines) {
		w.plan()
		for _, m := range w.machines {
			if meddle == nil || !meddle(m) {
				w.work(m)
			}
			w.startKubelets()
		}
	}
}

func (w *world) versions() (text string) {
	for _, m := range w.machines {
		text += m.Release.Version
	}
	return text
}

func (w *world) voters() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !m.Member })
}
