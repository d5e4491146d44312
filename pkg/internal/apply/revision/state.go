// Package revision is the cluster's configuration: its numbered changes, what each machine runs with, and whose turn it is.
// It decides on digests, and does no I/O.
package revision

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// These stand among a machine's own digests, in place of a value's.
const (
	// Silent is a key that the machine's card lacks. It holds until the cluster is first given a whole configuration.
	Silent keys.Digest = "silent"
	// OnCard is a value that is too large to take from a holder of the worker token, who therefore keeps it.
	OnCard keys.Digest = "card"
)

const (
	// keptRevisions holds for the operator's and for cards' apart, so that no card can push the operator's out.
	keptRevisions = 100
	keptFormer    = 100
)

// State is all of it. Its methods that return a State leave their receiver as it is.
type State struct {
	// Number is that of the last revision, and zero before the first.
	Number int64 `json:"number"`
	// Salt keeps a digest that leaves the leader from giving a secret away.
	Salt string `json:"salt"`
	// InitialNodes is what the first card said, if anything.
	InitialNodes int `json:"initialNodes,omitempty"`
	// Open is true of a cluster from before the firewall, which trusts every network for as long as none are named. Taking them out ends it.
	Open bool `json:"open,omitempty"`
	// Applied is true from the operator's first change. Until then, Shared is what most cards say.
	Applied bool         `json:"applied,omitempty"`
	Shared  keys.Digests `json:"shared"`
	// Former has the values that Shared once had, by which a card is known to be merely old.
	Former   map[string][]keys.Digest   `json:"former,omitempty"`
	Machines map[cluster.NodeID]Machine `json:"machines"`
	// Taints are those that each Node has been given. They go by name, since a Node outlasts a re-flash.
	Taints  map[string][]string `json:"taints,omitempty"`
	History []Revision          `json:"history"`
	// Rollout is nil once every machine that is on has the last revision, or that has failed.
	Rollout *Rollout `json:"rollout,omitempty"`
	Turn    Turn     `json:"turn,omitzero"`
}

// Machine is where one machine differs from the cluster.
type Machine struct {
	Full bool `json:"full,omitempty"`
	// Own never repeats what the machine would get anyway. An empty digest in it is the key's default.
	Own keys.Digests `json:"own,omitempty"`
	// Unmet is what its card asks for and may not set.
	Unmet keys.Digests `json:"unmet,omitempty"`
	// Held is why it could not be rebooted to catch up. That is not tried again until the next apply.
	Held string `json:"held,omitempty"`
}

// Kind says how a revision came about.
type Kind string

// The kinds.
const (
	First    Kind = "first"
	Apply    Kind = "apply"
	CardEdit Kind = "card"
	Undo     Kind = "undo"
)

// Revision is one change.
type Revision struct {
	Number int64     `json:"number"`
	Kind   Kind      `json:"kind"`
	Time   time.Time `json:"time"`
	// Author is a person, or the machine whose card it was.
	Author string `json:"author"`
	// Machine is named if the change was for that one alone.
	Machine string `json:"machine,omitempty"`
	Undoes  int64  `json:"undoes,omitempty"`
	Edits   []Edit `json:"edits,omitempty"`
	// Failure is set once it has been taken back for that.
	Failure string `json:"failure,omitempty"`
}

// Edit is what a revision replaced: the cluster's value, or else a machine's.
type Edit struct {
	Machine cluster.NodeID `json:"machine,omitempty"`
	Key     string         `json:"key"`
	Before  keys.Digest    `json:"before,omitempty"`
	// Followed is true if that was the cluster's, for a machine with no value of its own.
	Followed bool `json:"followed,omitempty"`
}

// Keys names those that the revision changed.
func (r Revision) Keys() (names []string) {
	for _, key := range keys.All {
		if slices.ContainsFunc(r.Edits, func(e Edit) bool { return e.Key == key.Name }) {
			names = append(names, key.Name)
		}
	}
	return names
}

// Last returns the zero Revision before the first.
func (s State) Last() Revision {
	if len(s.History) == 0 {
		return Revision{}
	}
	return s.History[len(s.History)-1]
}

// attempt numbers the operator's last word. A machine that has refused a configuration tries it again only after another.
func (s State) attempt() int64 {
	for _, r := range slices.Backward(s.History) {
		if r.Kind != CardEdit {
			return r.Number
		}
	}
	return s.Number
}

// Effective returns what a machine is to run with.
func (s State) Effective(id cluster.NodeID) keys.Digests {
	effective := keys.Digests{}
	for _, key := range keys.All {
		if digest := s.valueFor(s.Machines[id], key); digest != "" {
			effective[key.Name] = digest
		}
	}
	return effective
}

func (s State) valueFor(m Machine, key keys.Key) keys.Digest {
	switch own, has := m.Own[key.Name]; {
	case own == Silent:
		return ""
	case has:
		return own
	}
	return s.inherited(m, key)
}

func (s State) inherited(m Machine, key keys.Key) keys.Digest {
	if !key.Reaches(m.Full) {
		return ""
	}
	return s.Shared[key.Name]
}

// Target stands for Effective towards the machine and other nodes.
func (s State) Target(id cluster.NodeID) string {
	return s.Fingerprint(fmt.Sprint(s.Effective(id)))[:24]
}

// Fingerprint is equal for equal texts, and tells nothing else about them.
func (s State) Fingerprint(text string) string {
	mac := hmac.New(sha256.New, []byte(s.Salt))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// Stored returns the digests of the values that are still needed.
func (s State) Stored() map[keys.Digest]bool {
	needed := map[keys.Digest]bool{}
	for _, digest := range s.Shared {
		needed[digest] = true
	}
	for _, m := range s.Machines {
		for _, digest := range m.Own {
			needed[digest] = true
		}
	}
	for _, r := range s.History {
		for _, edit := range r.Edits {
			needed[edit.Before] = true
		}
	}
	maps.DeleteFunc(needed, func(digest keys.Digest, _ bool) bool { return digest == "" || digest == Silent || digest == OnCard })
	return needed
}

// clone returns a copy whose maps and history may be written.
func (s State) clone() State {
	s.Shared, s.Former, s.Taints, s.Machines = copyOf(s.Shared), copyOf(s.Former), copyOf(s.Taints), copyOf(s.Machines)
	s.History = slices.Clone(s.History)
	for id, m := range s.Machines {
		s.Machines[id] = Machine{m.Full, copyOf(m.Own), copyOf(m.Unmet), m.Held}
	}
	return s
}

func copyOf[M ~map[K]V, K comparable, V any](from M) M {
	to := make(M, len(from))
	maps.Copy(to, from)
	return to
}
