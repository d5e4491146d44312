package revision

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// draft is a revision in the making. It notes what each step replaces.
type draft struct {
	State
	edits []Edit
}

func (s State) draft() *draft { return &draft{State: s.clone()} }

func (d *draft) setShared(key keys.Key, digest keys.Digest) {
	before := d.Shared[key.Name]
	if before == digest {
		return
	}
	d.edits = append(d.edits, Edit{Key: key.Name, Before: before})
	if d.Shared[key.Name] = digest; digest == "" {
		delete(d.Shared, key.Name)
	}
	if former := slices.Clone(d.Former[key.Name]); !slices.Contains(former, before) {
		if len(former) == keptFormer {
			former = slices.Delete(former, 1, 2) // The first is what most cards have.
		}
		d.Former[key.Name] = append(former, before)
	}
}

// setOwn has the machine follow the cluster if that gives the same.
func (d *draft) setOwn(id cluster.NodeID, key keys.Key, digest keys.Digest) {
	m := d.Machines[id]
	inherited := d.inherited(m, key)
	switch before, had := m.Own[key.Name]; {
	case digest == inherited || digest == Silent && inherited == "":
		d.follow(id, key)
	case !had:
		d.edits = append(d.edits, Edit{id, key.Name, inherited, true})
		m.Own[key.Name] = digest
	case before != digest:
		d.edits = append(d.edits, Edit{id, key.Name, before, false})
		m.Own[key.Name] = digest
	}
}

func (d *draft) follow(id cluster.NodeID, key keys.Key) {
	if before, had := d.Machines[id].Own[key.Name]; had {
		d.edits = append(d.edits, Edit{Machine: id, Key: key.Name, Before: before})
		delete(d.Machines[id].Own, key.Name)
	}
}

// setForAll leaves a machine only a value that it may have, that it has asked for, and that differs.
func (d *draft) setForAll(key keys.Key, digest keys.Digest) {
	d.Open = d.Open && (key.Name != keys.TrustedNetworks || digest != "" || d.Shared[key.Name] == "")
	d.setShared(key, digest)
	for _, id := range slices.Sorted(maps.Keys(d.Machines)) {
		if own, has := d.Machines[id].Own[key.Name]; has && own != Silent && key.Scope == config.Machine {
			d.setOwn(id, key, own)
		} else {
			d.follow(id, key)
		}
	}
}

// record numbers the draft, unless it has changed nothing.
func (d *draft) record(r Revision) State {
	if len(d.edits) == 0 && r.Kind != First {
		return d.State
	}
	d.Number++
	r.Number, r.Edits = d.Number, d.edits
	d.History = append(d.History, r)
	alike := func(other Revision) bool { return (other.Kind == CardEdit) != (r.Kind == CardEdit) }
	if others := slices.DeleteFunc(slices.Clone(d.History), alike); len(others) > keptRevisions {
		d.History = slices.DeleteFunc(d.History, func(old Revision) bool { return old.Number == others[0].Number })
	}
	return d.State
}

// revert puts back what a revision replaced.
func (d *draft) revert(r Revision) {
	for _, edit := range slices.Backward(r.Edits) {
		if edit.Machine == "" {
			d.setShared(keys.Named(edit.Key), edit.Before)
		}
	}
	for _, edit := range slices.Backward(r.Edits) {
		key := keys.Named(edit.Key)
		switch m, there := d.Machines[edit.Machine]; {
		case !there:
		case edit.Followed && slices.ContainsFunc(r.Edits, func(e Edit) bool { return e.Machine == "" && e.Key == edit.Key }):
			d.follow(edit.Machine, key)
		case m.Full || key.MayOwn(false):
			d.setOwn(edit.Machine, key, edit.Before)
		}
	}
}

// ForAll makes the cluster follow a seed, but for the keys that it is to leave alone.
func (s State) ForAll(wanted keys.Digests, leave []string, r Revision) State {
	d := s.draft()
	for _, key := range keys.All {
		if !key.Own && !slices.Contains(leave, key.Name) {
			d.setForAll(key, wanted[key.Name])
		}
	}
	// The operator has said what holds, so no card's wish is open any more.
	for id, m := range d.Machines {
		d.Machines[id] = Machine{Full: m.Full, Own: m.Own}
	}
	r.Kind, d.Applied = Apply, true
	return d.record(r)
}

// ForMachine makes one machine follow a seed, in all that it may have of its own.
func (s State) ForMachine(id cluster.NodeID, wanted keys.Digests, leave []string, r Revision) State {
	d := s.draft()
	for _, key := range keys.All {
		if key.MayOwn(s.Machines[id].Full) && !slices.Contains(leave, key.Name) {
			d.setOwn(id, key, wanted[key.Name])
			delete(d.Machines[id].Unmet, key.Name)
		}
	}
	d.hold(id, "")
	r.Kind, d.Applied = Apply, true
	return d.record(r)
}

func (s State) hold(id cluster.NodeID, cause string) {
	m := s.Machines[id]
	m.Held = cause
	s.Machines[id] = m
}

// Undone reports whether a later revision has taken this one back.
func (s State) Undone(number int64) bool {
	return slices.ContainsFunc(s.History, func(r Revision) bool { return r.Undoes == number && r.Failure == "" })
}

// Undoable returns the last revision that is still in force, unless that is the first.
func (s State) Undoable() (Revision, bool) {
	for _, r := range slices.Backward(s.History) {
		if (r.Kind == Apply || r.Kind == CardEdit) && r.Failure == "" && !s.Undone(r.Number) {
			return r, true
		}
	}
	return Revision{}, false
}

// Undo takes a revision back, by one more.
func (s State) Undo(undone, r Revision) State {
	d := s.draft()
	d.revert(undone)
	r.Kind, r.Undoes, r.Machine = Undo, undone.Number, undone.Machine
	if len(d.edits) == 0 {
		// Its machine has left. The entry keeps the next undo from stopping here again.
		d.edits = []Edit{{Machine: "gone", Key: undone.Edits[0].Key, Followed: true}}
	}
	return d.record(r)
}

// Overwritten returns the revisions after a base whose changes the last one replaces.
func (s State) Overwritten(base int64) (lost []Revision) {
	last := s.Last()
	if base >= last.Number {
		base = 0 // It is from before a restore, after which the numbers were given out again.
	}
	replaced := func(e Edit) bool {
		return slices.ContainsFunc(last.Edits, func(now Edit) bool {
			if last.Machine == "" {
				return now.Key == e.Key && now.Machine == "" && e.Machine == ""
			}
			// A machine that leaves the cluster's value leaves the change that made it.
			return now.Key == e.Key && (now.Machine == e.Machine || now.Followed && e.Machine == "")
		})
	}
	for _, r := range s.History[:len(s.History)-1] {
		r.Edits = slices.DeleteFunc(slices.Clone(r.Edits), func(e Edit) bool { return !replaced(e) })
		if r.Number > base && r.Kind != First && r.Failure == "" && !s.Undone(r.Number) && len(r.Edits) > 0 {
			lost = append(lost, r)
		}
	}
	return lost
}

// Order is the operator's message.
type Order struct {
	// Values are the seed's, and so are the four that follow.
	Values       keys.Values    `json:"values,omitempty"`
	Hostname     string         `json:"hostname,omitempty"`
	InitialNodes int            `json:"initialNodes,omitempty"`
	PodCIDR      []netip.Prefix `json:"podCIDR,omitempty"`
	ServiceCIDR  []netip.Prefix `json:"serviceCIDR,omitempty"`

	Machine string `json:"machine,omitempty"`
	Undo    bool   `json:"undo,omitempty"`
	Author  string `json:"author"`
	Base    int64  `json:"base,omitempty"`
	Expect  int64  `json:"expect,omitempty"`
	DryRun  bool   `json:"dryRun,omitempty"`
}
