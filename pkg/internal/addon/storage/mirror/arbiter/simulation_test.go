package arbiter

import (
	"slices"
	"strings"
	"testing"
)

const (
	schedules = 10_000
	// Each has so many steps with faults, and then so many to come back in.
	troubledSteps, calmSteps = 600, 1500
)

var sound = rules{decide: Decide, hear: Hear, next: Next}

// isSpare reports whether the volume could do without a machine's data. No fault destroys the last good copy.
func (w *world) isSpare(m *machine) bool {
	own, peer := w.record.Sides(m.folder)
	if own == nil || m.platter == nil || w.record.Blank || w.record.Epoch != w.epoch || slices.ContainsFunc(w.machines, func(m *machine) bool { return m.doubted }) {
		return false
	}
	other := w.named(peer.Node)
	return peer.Current && other.folder == peer.Folder && other.platter != nil && other.platter.disk == UpToDate && other.platter.data.covers(w.acknowledged) &&
		(other.device == nil || !other.device.state.Disk.Broken())
}

func (w *world) fault() {
	m := w.machines[w.random.IntN(len(w.machines))]
	switch kind := w.random.IntN(22); kind {
	case 0, 1:
		w.note("%s loses power", m.name)
		w.powerOff(m)
	case 2:
		if d := m.device; d != nil && !d.state.Frozen {
			w.note("%s shuts down", m.name)
			d.demote()
			d.leave(w)
			w.powerOff(m)
		}
	case 3:
		w.note("all lose power")
		for _, m := range w.machines {
			w.powerOff(m)
		}
	case 4:
		m.mute = true
		w.note("%s is not heard", m.name)
	case 5:
		m.deaf = true
		w.note("%s does not hear", m.name)
	case 6, 7, 8:
		w.note("%s loses its peer (%d)", m.name, kind)
		m.apart, m.mute, m.deaf = kind > 6, m.mute || kind == 8, m.deaf || kind == 8
		if m.device != nil {
			m.device.hangUp(w)
		}
	case 9:
		w.noQuorum = true
		w.note("the quorum is lost")
	case 10:
		if len(w.late) > 0 && w.record.Epoch == w.epoch {
			w.lead(w.late[w.random.IntN(len(w.late))], Record{})
		}
	case 11:
		m.pod = false // It is evicted.
	case 12:
		w.harmDisk(m)
	case 13:
		w.restoreEtcd()
	case 14:
		if m.silent > 0 {
			m.silent = ReplaceAfter
		}
	default:
		w.note("%s is back, and so is the quorum", m.name)
		m.on, m.mute, m.deaf, m.apart, w.noQuorum = true, false, false, false, false
	}
}

func (w *world) harmDisk(m *machine) {
	switch kind := w.random.IntN(4); {
	case m.platter != nil && m.snapshot == nil:
		m.snapshot = &machine{platter: new(*m.platter), kept: m.kept}
	case !w.isSpare(m):
	case kind == 0:
		w.note("%s is flashed again", m.name)
		w.powerOff(m)
		m.platter, m.snapshot, m.kept = nil, nil, Record{}
	case kind == 1 && m.device != nil && m.device.state.InSync() && !w.noQuorum && !m.mute:
		// DRBD takes writes without a disk that has failed. The manual names the moment until that is recorded as a limit.
		w.note("the disk of %s fails", m.name)
		m.device.fail(w)
		m.record = w.record
		w.lead(m.view().Report(), m.kept)
	default:
		w.note("%s goes back to an old copy of its disk", m.name)
		w.powerOff(m)
		m.platter, m.kept, m.doubted = new(*m.snapshot.platter), m.snapshot.kept, true
	}
}

// restoreEtcd goes back to a record whose copies still have what they knew.
func (w *world) restoreEtcd() {
	intact := !slices.ContainsFunc(w.record.Copies[:], func(c Copy) bool {
		m := w.named(c.Node)
		own, _ := w.backup.Sides(c.Folder)
		return own == nil || c.Spoiled || m.doubted || m.platter == nil
	})
	if intact && !w.backup.Blank && w.record.Epoch == w.epoch {
		w.epoch++
		w.record, w.late = w.backup, nil
		w.note("etcd goes back to record %d", w.record.Serial)
	} else if w.record.Epoch == w.epoch {
		w.backup = w.record
	}
}

// rescue is the operator's part. It is called for if a copy was outdated before the loss of the other was known.
func (w *world) rescue() {
	for _, c := range w.record.Copies {
		m := w.named(c.Node)
		if _, peer := w.record.Sides(c.Folder); c.Current && c.Made && !peer.Current && m.folder == c.Folder && (m.doubted || m.platter == nil) && w.named(peer.Node).device == nil {
			w.note("the operator declares %s", peer.Folder)
			w.record = w.record.Declare(*peer, w.epoch)
		} else if c.Current && c.Made && !peer.Current && m.folder == c.Folder && m.platter == nil {
			w.powerOff(w.named(peer.Node))
			w.named(peer.Node).on = true
		}
	}
}

func (w *world) isWhole() bool {
	return w.record.Copies[0].Current && w.record.Copies[1].Current && slices.ContainsFunc(w.machines, func(m *machine) bool {
		d := m.device
		return m.running && m.pod && d.state.InSync() && !d.state.Frozen && d.data.covers(w.acknowledged) && d.peer.data.covers(w.acknowledged)
	})
}

// simulate returns the world at its end, or at the first broken promise.
func simulate(seed uint64, r rules) *world {
	w := newWorld(seed, r)
	rate := 4 + w.random.IntN(30)
	maybeFault := func() {
		if w.random.IntN(rate) == 0 {
			w.fault()
		}
	}
	for step := 0; step < troubledSteps && w.violation == ""; step++ {
		w.work(maybeFault)
		maybeFault()
	}
	w.noQuorum = false
	for _, m := range w.machines {
		m.on, m.mute, m.deaf, m.apart = true, false, false, false
	}
	w.note("all is healed")
	for step := 0; w.violation == "" && !w.isWhole(); step++ {
		w.rescue()
		if w.work(func() {}); step > calmSteps {
			w.violation = "the volume does not come back whole"
		}
	}
	return w
}

func TestNoScheduleHasTwoWritersOrLosesAWrite(t *testing.T) {
	var acknowledged, grants int64
	for seed := range uint64(schedules) {
		w := simulate(seed, sound)
		if w.violation != "" {
			t.Fatalf("seed %d: %s\n%s", seed, w.violation, strings.Join(w.log[max(0, len(w.log)-45):], "\n"))
		}
		for n := range w.written + 1 {
			if w.acknowledged.has(n) {
				acknowledged++
			}
		}
		grants += int64(strings.Count(strings.Join(w.log, "\n"), ": "+string(PromoteAlone)))
	}
	if t.Logf("%d writes were acknowledged, and a copy was promoted alone %d times", acknowledged, grants); acknowledged < schedules || grants < schedules/4 {
		t.Error("the schedules hardly use the volume")
	}
}

func TestTheSimulationFailsWithoutEachRule(t *testing.T) {
	deciding := func(bend func(*Record, *Report)) rules {
		return rules{hear: Hear, next: Next, decide: func(r Record, report Report, other Peer) (Record, bool) {
			bend(&r, &report)
			return Decide(r, report, other)
		}}
	}
	for name, broken := range map[string]rules{
		"a primary goes on without a grant": {decide: Decide, hear: Hear, next: func(v View) Step {
			v.Granted = true
			return Next(v)
		}},
		"a frozen pod is thawed alive": {decide: Decide, hear: Hear, next: Next, sparesPods: true},
		"a restored record is believed": {decide: Decide, next: Next, hear: func(r Record, _ string, _ Record, epoch int64) Record {
			r.Epoch = epoch
			return r
		}},
		"a late report counts": deciding(func(r *Record, report *Report) { report.Serial = r.Serial }),
		"an outdated copy gets a grant": deciding(func(r *Record, report *Report) {
			if own, _ := r.Sides(report.Folder); own != nil && report.Alone {
				own.Current = true
			}
		}),
		"an old disk is trusted": {hear: Hear, decide: deciding(func(_ *Record, report *Report) {
			report.Data = Data(strings.Replace(string(report.Data), string(Doubted), string(Present), 1))
		}).decide, next: func(v View) Step {
			v.Data = Data(strings.Replace(string(v.Data), string(Doubted), string(Present), 1))
			return Next(v)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(schedules) {
				if w := simulate(seed, broken); strings.Contains(w.violation, "write") {
					t.Logf("seed %d: %s", seed, w.violation)
					return
				}
			}
			t.Error("no schedule loses a write or has two writers")
		})
	}
}
