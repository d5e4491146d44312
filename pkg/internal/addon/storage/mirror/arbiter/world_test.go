package arbiter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// rules are the decisions, so that a test can break one.
type rules struct {
	decide func(Record, Report, Peer) (Record, bool)
	hear   func(Record, string, Record, int64) Record
	next   func(View) Step
	// sparesPods leaves the killing out of Abort.
	sparesPods bool
}

// machine holds at most one copy.
type machine struct {
	name    string
	on      bool
	folder  string
	platter *platter
	// kept is the record on its disk, and snapshot an old copy of that disk.
	kept     Record
	snapshot *machine
	doubted  bool

	device *device
	record Record
	// pod is true while one is scheduled here, and running once it has the volume.
	pod, running, mounted bool
	// mute and deaf are the two directions of its way to the leader, and apart that to the other machines.
	mute, deaf, apart bool
	silent            time.Duration
}

type world struct {
	rules
	random   *rand.Rand
	machines []*machine
	record   Record
	// backup is an earlier record, which a restore brings back.
	backup   Record
	epoch    int64
	noQuorum bool
	// late are reports that their senders have given up on.
	late []Report

	generations, written, folders int
	acknowledged                  writes
	violation                     string
	log                           []string
}

func newWorld(seed uint64, r rules) *world {
	w := &world{rules: r, random: rand.New(rand.NewPCG(seed, 0)), record: Record{Serial: 1, Blank: true}}
	for _, name := range []string{"a", "b", "c"} {
		w.machines = append(w.machines, &machine{name: name, on: true})
	}
	w.record.Copies = [2]Copy{{Folder: "a0", Node: "a", Current: true}, {Folder: "b0", Node: "b", Current: true}}
	return w
}

func (w *world) note(format string, args ...any) { w.log = append(w.log, fmt.Sprintf(format, args...)) }

func (w *world) named(name string) *machine {
	if i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name }); i >= 0 {
		return w.machines[i]
	}
	return &machine{}
}

// acknowledge checks both promises at once: of two writers, one would soon lack what the other has acknowledged.
func (w *world) acknowledge(d *device, n int) {
	seen := d.data
	if d.state.Disk.Broken() && d.peer != nil {
		seen = d.peer.data
	}
	if !seen.covers(w.acknowledged) {
		w.violation = fmt.Sprintf("write %d is acknowledged by a copy that lacks an earlier one", n)
	}
	w.acknowledged.add(n)
}

func (w *world) checkWriters() {
	writers := 0
	for _, m := range w.machines {
		if d := m.device; d != nil && m.running && d.state.Primary && !d.state.Frozen && !d.state.Aborted() {
			writers++
		}
	}
	if writers > 1 {
		w.violation = "two copies take writes"
	}
}

func (w *world) peerOf(folder string) (other Peer) {
	if _, peer := w.record.Sides(folder); peer != nil && peer.Folder != "" {
		m := w.named(peer.Node)
		if other.Silent, other.Unfit = m.silent, m.silent; m.pod {
			other.Pods = Movable
		}
	}
	return other
}

// lead is the leader's answer to a report.
func (w *world) lead(report Report, kept Record) (granted, answered bool) {
	if w.noQuorum {
		return false, false
	}
	if w.record.Epoch != w.epoch {
		w.record = w.hear(w.record, report.Folder, kept, w.epoch)
		return false, false
	}
	before := w.record
	w.record, granted = w.decide(w.record, report, w.peerOf(report.Folder))
	if own, _ := w.record.Sides(report.Folder); WantsNewPeer(w.record, report, w.peerOf(report.Folder)) {
		for _, m := range w.machines {
			if m.name != own.Node && m.silent == 0 {
				w.folders++
				w.record = w.record.Replace(own.Folder, Copy{Folder: fmt.Sprint(m.name, w.folders), Node: m.name})
				break
			}
		}
	}
	if w.record != before {
		w.note("record %d: %v, after %v", w.record.Serial, w.record.Copies, report)
	}
	return granted, true
}

func (m *machine) view() View {
	v := View{Record: m.record, Folder: m.folder, Data: Present, Searched: true, Mounted: m.mounted, Published: m.running, Asked: m.pod && !m.running}
	if m.platter == nil {
		v.Data = Missing
	} else if m.doubted {
		v.Data = Doubted
	}
	if _, peer := m.record.Sides(m.folder); m.device != nil {
		own, _ := m.record.Sides(m.folder)
		v.State = m.device.state
		v.Linked = peer != nil && m.device.target == peer.Folder && (v.State.Link == Connected || m.device.yields == !own.Current)
	}
	return v
}

// turn is one round of a node's daemon. The world goes on between its reading, its report and its step.
func (w *world) turn(m *machine, meanwhile func()) {
	reaches := !m.mute && !w.noQuorum
	if i := slices.IndexFunc(w.record.Copies[:], func(c Copy) bool { return c.Node == m.name }); reaches && !m.deaf && i >= 0 && m.folder != w.record.Copies[i].Folder && m.device == nil {
		m.folder, m.platter, m.snapshot, m.kept, m.record = w.record.Copies[i].Folder, nil, nil, Record{}, Record{}
	}
	if m.folder == "" {
		return
	}
	v, device := m.view(), m.device
	if meanwhile(); m.device != device || !m.on {
		return
	}
	if report := v.Report(); m.mute {
		w.late = append(w.late, report)
	} else if granted, answered := w.lead(report, m.kept); answered && !m.deaf {
		m.record, m.kept, v.Granted = w.record, w.record, granted
	}
	if m.record.Serial == 0 {
		return
	}
	if own, _ := m.record.Sides(m.folder); own != nil && !own.Made && m.platter == nil {
		m.platter, m.doubted = &platter{disk: Inconsistent}, false
		return
	}
	granted := v.Granted
	v = m.view()
	v.Granted = granted
	if meanwhile(); m.device == device && m.on {
		w.carryOut(m, w.next(v))
	}
}

func (w *world) carryOut(m *machine, step Step) {
	if step != Wait {
		w.note("%s: %s", m.name, step)
	}
	d := m.device
	own, peer := m.record.Sides(m.folder)
	switch step {
	case Wait:
	case Attach:
		if m.platter.lineage != m.record.Lineage && own.Current {
			w.generations++
			*m.platter = platter{data: m.platter.data, disk: UpToDate, generation: w.generations}
		}
		m.platter.lineage = m.record.Lineage
		m.device = attach(m.platter)
	case Detach:
		d.leave(w)
		m.device = nil
	case Connect:
		d.hangUp(w)
		d.state.Link, d.target, d.yields = Searching, peer.Folder, !own.Current
	case Disconnect:
		d.hangUp(w)
		d.state.Link = Unlinked
	case Pair:
		if d.peer != nil {
			w.generations++
			for _, side := range []*device{d, d.peer} {
				side.setDisk(UpToDate)
				side.generation, side.state.PeerDisk = w.generations, UpToDate
			}
		}
	case Promote, PromoteAlone:
		d.promote(w, step == PromoteAlone)
	case Mount:
		m.mounted = true
	case Release:
		if !d.state.Frozen {
			m.mounted = false
			d.demote()
		}
	case Freeze:
		d.state.Frozen = true
	case Thaw:
		d.thaw(w)
	case Abort:
		if !w.sparesPods {
			d.pending = nil
		}
		d.hangUp(w)
		d.state.Link, d.state.Disk = Unlinked, Diskless
		d.thaw(w)
	}
}

// kubernetes keeps one pod on a home. It abandons one that has lost the volume, which runs on until its kubelet hears of that.
func (w *world) kubernetes() {
	homes, scheduled := w.record.Homes(), false
	for _, m := range w.machines {
		d := m.device
		if own, _ := w.record.Sides(m.folder); !w.noQuorum && m.pod && (!slices.Contains(homes, m.name) || own == nil || d != nil && d.state.Aborted()) {
			m.pod = false
		}
		switch scheduled = scheduled || m.pod; {
		case m.pod && m.mounted && !d.state.Aborted():
			m.running = true
		case !m.pod && !m.deaf && (d == nil || len(d.pending) == 0):
			m.running = false
		}
	}
	if m := w.named(homes[w.random.IntN(len(homes))]); !scheduled && !w.noQuorum && m.silent == 0 && !m.running {
		m.pod = true
	}
}

func (w *world) network() {
	for _, a := range w.machines {
		for _, b := range w.machines {
			searches := func(m, other *machine) bool {
				return m.device != nil && !m.apart && m.device.state.Link == Searching && m.device.target == other.folder
			}
			if searches(a, b) && searches(b, a) {
				handshake(w, a.device, b.device)
				w.note("%s and %s shake hands: %+v", a.name, b.name, a.device.state)
			}
		}
	}
}

func (w *world) powerOff(m *machine) {
	if m.device != nil {
		m.device.hangUp(w)
	}
	m.on, m.device, m.record, m.running, m.mounted = false, nil, Record{}, false, false
}

// work is what happens without any fault.
func (w *world) work(meanwhile func()) {
	m := w.machines[w.random.IntN(len(w.machines))]
	switch w.random.IntN(8) {
	case 0:
		w.kubernetes()
	case 1:
		w.network()
	case 2:
		if m.device != nil {
			m.device.catchUp()
		}
	case 3:
		for _, m := range w.machines {
			if m.running && m.device.state.Primary && w.written < len(writes{})*64-1 {
				w.written++
				m.device.write(w, w.written)
			}
			if m.silent += MoveAfter / 2; m.on && !m.mute {
				m.silent = 0
			}
		}
	default:
		if m.on {
			w.turn(m, meanwhile)
		}
	}
	w.checkWriters()
}
