package revision

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Card is what a machine tells the leader of its seed.
type Card struct {
	// Digests stand for what it runs with, and Values has as many of those as it may send.
	Digests keys.Digests `json:"digests"`
	Values  keys.Values  `json:"values"`
	// Edited has what the card of a member said before, for each key that was changed on it.
	Edited keys.Digests `json:"edited,omitempty"`
	// Own names the keys that were the machine's own before it was reset.
	Own []string `json:"own,omitempty"`
	// Veteran is true of a member from before revisions, for which nothing may change by its coming to have one.
	Veteran      bool `json:"veteran,omitempty"`
	InitialNodes int  `json:"initialNodes,omitempty"`
}

// LargestFromWorker bounds one value that a holder of the worker token can put into etcd.
const LargestFromWorker = 8 << 10

// Document is what a machine is to run with.
type Document struct {
	Digest string      `json:"digest,omitempty"`
	Values keys.Values `json:"values"`
	Own    []string    `json:"own,omitempty"`
	// OnCard names the keys for which it takes its card's value.
	OnCard []string `json:"onCard,omitempty"`
}

// Holder is the machine that a card is in.
type Holder struct {
	ID          cluster.NodeID
	Name        string
	Full, Votes bool
}

// Begin makes the first revision of a state that has its salt, and the values of the leader's card.
func Begin(first State, r Revision) State {
	d := first.draft()
	maps.DeleteFunc(d.Shared, func(name string, _ keys.Digest) bool { return keys.Named(name).Own })
	r.Kind = First
	return d.record(r)
}

// Knows reports whether a machine's card has been heard with the token that it has now.
func (s State) Knows(id cluster.NodeID, full bool) bool {
	m, known := s.Machines[id]
	return known && m.Full == full
}

func (c Card) ownDigest(key keys.Key) keys.Digest {
	if c.Digests[key.Name] != "" && c.Values[key.Name] == nil {
		return OnCard
	}
	return c.Digests[key.Name]
}

// Join takes the card of a machine that is new. What it says is that machine's own, unless the cluster has or once had that value.
// It changes no other machine, and is no revision.
func (s State) Join(h Holder, card Card) State {
	d, m := s.draft(), Machine{Full: h.Full, Own: keys.Digests{}, Unmet: keys.Digests{}}
	d.Machines[h.ID] = m
	for _, key := range keys.All {
		digest := card.Digests[key.Name]
		switch {
		case digest == s.Shared[key.Name] && (key.Reaches(h.Full) || digest == ""):
		case key.MayOwn(h.Full) && slices.Contains(card.Own, key.Name):
			d.setOwn(h.ID, key, card.ownDigest(key))
		case key.Reaches(h.Full) && slices.Contains(s.Former[key.Name], digest):
		case key.Scope == config.Cluster && card.Veteran:
			// Its backups and manifests were its own to choose, until the operator said otherwise.
			if h.Full && !key.IsSetting() && !s.Applied {
				d.setOwn(h.ID, key, digest)
			}
		case key.Scope == config.Cluster && digest != "" && digest != s.Shared[key.Name]:
			m.Unmet[key.Name] = digest
		case !key.MayOwn(h.Full):
		case digest != "" || key.Local:
			d.setOwn(h.ID, key, card.ownDigest(key))
		case !s.Applied:
			d.setOwn(h.ID, key, Silent)
		}
	}
	d.followMajority()
	return d.State
}

// Edit takes the keys that were edited on a member's card. lowersVoters says whether it asks for fewer than the cluster has.
func (s State) Edit(h Holder, card Card, lowersVoters bool, r Revision) State {
	d := s.draft()
	unmet := d.Machines[h.ID].Unmet
	r.Kind, r.Author, r.Machine = CardEdit, h.Name, h.Name
	for _, key := range keys.All {
		before, edited := card.Edited[key.Name]
		if !edited {
			continue
		}
		digest := card.Digests[key.Name]
		delete(unmet, key.Name)
		has := d.valueFor(d.Machines[h.ID], key)
		switch {
		// One more manifest on an old card would delete all that were applied since.
		case key.Scope == config.Cluster && !key.IsSetting() && before != has && digest != has:
			unmet[key.Name] = digest
		case key.Scope == config.Cluster && h.Full && (key.Name != keys.ControlPlanes || h.Votes || !lowersVoters):
			d.setForAll(key, digest)
			r.Machine = ""
		// A worker that could take its own taints off could draw the pods of other nodes, and their Secrets.
		case key.MayOwn(h.Full) && (h.Full || key.Name != keys.Taints):
			if digest == d.inherited(d.Machines[h.ID], key) {
				d.follow(h.ID, key)
			} else {
				d.setOwn(h.ID, key, card.ownDigest(key))
			}
		case digest != "" || key.Name == keys.Taints:
			unmet[key.Name] = digest
		}
	}
	d.State = d.record(r)
	d.followMajority()
	return d.State
}

// Reconcile takes the cluster's settings as they are, after a release without revisions has changed them.
func (s State) Reconcile(actual keys.Digests, r Revision) State {
	d := s.draft()
	for _, name := range keys.Settings {
		d.setShared(keys.Named(name), actual[name])
	}
	r.Kind = CardEdit
	return d.record(r)
}

// followMajority makes the cluster's value what more than half of the machines with the full token have, and
// else none, so that it does not depend on which of them founded. No machine's values change by that.
func (d *draft) followMajority() {
	for _, key := range keys.All {
		if d.Applied || key.Own || key.IsSetting() {
			continue
		}
		values, votes, voters := map[cluster.NodeID]keys.Digest{}, map[keys.Digest]int{}, 0
		for id, m := range d.Machines {
			if values[id] = d.valueFor(m, key); m.Full {
				votes[values[id]]++
				voters++
			}
		}
		var most keys.Digest
		for digest, count := range votes {
			if count > voters/2 && !d.forOneMachine(key, digest) {
				most = digest
			}
		}
		if most == d.Shared[key.Name] || voters == 0 {
			continue
		}
		if d.Shared[key.Name] = most; most == "" {
			delete(d.Shared, key.Name)
		}
		for id, digest := range values {
			if digest == "" && !key.Local {
				digest = Silent
			}
			d.setOwn(id, key, digest)
		}
	}
}

// forOneMachine keeps a network that only one machine has from the cluster, since it may hold that machine's address.
func (d *draft) forOneMachine(key keys.Key, digest keys.Digest) bool {
	having := 0
	for _, m := range d.Machines {
		if d.valueFor(m, key) == digest {
			having++
		}
	}
	return digest == OnCard || key.Name == keys.Network && having < 2
}

// Unmet words what waits for the operator's next apply, if anything.
func (s State) Unmet(id cluster.NodeID) string {
	m := s.Machines[id]
	var names []string
	for _, key := range keys.All {
		if asked, has := m.Unmet[key.Name]; has && asked != s.valueFor(m, key) && asked != s.Shared[key.Name] {
			names = append(names, key.Name)
		}
	}
	switch _, ownBackup := m.Own[keys.Backup]; {
	case m.Held != "":
		return "this machine lacks a change that takes a reboot, because " + m.Held
	case len(names) > 0 && !m.Full:
		return "the card asks for another " + strings.Join(names, " and another ") + ", which a worker's card cannot change"
	case len(names) > 0:
		return "the card asks for another " + strings.Join(names, " and another ") + " than the cluster has, and this card may not change that"
	case ownBackup:
		return "this machine's backup differs from that of others, so what becomes of backups depends on which of them leads"
	}
	return ""
}
