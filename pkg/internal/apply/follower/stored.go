// Package follower is a node's part in the cluster's configuration. It keeps what the node runs with on its
// disk, tries each change, and goes back by itself from one that fails.
package follower

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	// mostStarts lets a trial outlast a power cut, and ends one in which the daemon or the machine keeps falling over.
	mostStarts = 4
	// mostFormerSecrets is enough for the two boots whose journal a node gives out.
	mostFormerSecrets = 256
)

// Stored is one file, so that a power cut leaves one whole configuration. It holds secrets.
type Stored struct {
	// Fingerprint is that of the cluster's name and token.
	Fingerprint string `json:"fingerprint"`
	// Card is the card as it was last seen, by which an edit is told from a card that is merely old.
	Card keys.Digests `json:"card"`
	Full bool         `json:"full,omitempty"`
	// Edited has what the card said before, for each key whose edit the leader has yet to hear of.
	Edited keys.Digests `json:"edited,omitempty"`
	// Veteran is true if the node was a member before it had this file. Left is true from its removal on.
	Veteran bool `json:"veteran,omitempty"`
	Left    bool `json:"left,omitempty"`

	// Good has passed its trial, or is from the card.
	Good    revision.Document  `json:"good"`
	Trial   *Trial             `json:"trial,omitempty"`
	Refused wire.ConfigRefusal `json:"refused,omitzero"`
	// RebootFrom is a boot that has run with a failed trial, and must end.
	RebootFrom    string   `json:"rebootFrom,omitempty"`
	FormerSecrets []string `json:"formerSecrets,omitempty"`
}

// Trial is a configuration that has yet to pass.
type Trial struct {
	revision.Document
	Revision int64      `json:"revision"`
	Needs    keys.Needs `json:"needs"`
	// RebootBack is true if going back takes a reboot, even where the change did not.
	RebootBack bool `json:"rebootBack,omitempty"`
	// StagedIn is the boot that must end first, if it takes a reboot. RanIn is the last one that has run with it.
	StagedIn string `json:"stagedIn,omitempty"`
	RanIn    string `json:"ranIn,omitempty"`
	Starts   int    `json:"starts,omitempty"`
	// WasReady and Troubles are from before, and so not held against it.
	WasReady bool     `json:"wasReady,omitempty"`
	Troubles []string `json:"troubles,omitempty"`
}

// File returns where a node keeps it.
func File(home datadir.Home) state.File[Stored] {
	return state.File[Stored]{Path: home.ConfigPath(), Format: 1}
}

func (s Stored) onTrial(boot string) bool { return s.Trial != nil && s.Trial.StagedIn != boot }

func (s Stored) running(boot string) keys.Values {
	if s.onTrial(boot) {
		return s.Trial.Values
	}
	return s.Good.Values
}

// giveUp ends the trial, and keeps the node from trying the same again.
func (s Stored) giveUp(cause string) Stored {
	if s.Trial.Needs.Reboot || s.Trial.RebootBack {
		s.RebootFrom = s.Trial.RanIn
	}
	s.Refused, s.Trial = wire.ConfigRefusal{Digest: s.Trial.Digest, Revision: s.Trial.Revision, Cause: cause}, nil
	return s
}

// wake returns what a daemon starts with. An edit to the card takes effect at once, so that it can rescue a machine that is cut off.
func (s Stored) wake(card keys.Values, inCluster bool, boot string) Stored {
	if edited := keys.Differing(s.Card, card.Digests()); len(edited) > 0 {
		if s.Trial != nil {
			s = s.giveUp("its card was edited meanwhile")
		}
		if inCluster && !s.Left {
			before := keys.Digests{}
			for _, name := range edited {
				before[name] = s.Card[name]
			}
			maps.Copy(before, s.Edited)
			s.Edited = before
		}
		s.Card, s.Good = card.Digests(), revision.Document{Values: s.Good.Values.With(card, edited), Own: s.Good.Own}
	}
	if s.Left = false; !inCluster {
		s.Edited, s.Veteran, s.Trial, s.Good.Digest = nil, false, nil, ""
	}
	if !s.onTrial(boot) {
		return s
	}
	trial := *s.Trial
	if trial.Starts++; trial.Starts > mostStarts {
		return s.giveUp("the machine or its daemon kept starting again")
	}
	trial.RanIn, s.Trial = boot, &trial
	return s
}

// forWorker drops all that came with the full token, for a machine whose card no longer has that.
func (s Stored) forWorker(card keys.Values) Stored {
	var names []string
	for _, key := range keys.All {
		if !key.Reaches(false) {
			names = append(names, key.Name)
		}
	}
	s.Good, s.Trial, s.FormerSecrets = revision.Document{Values: s.Good.Values.With(card, names), Own: s.Good.Own}, nil, nil
	return s
}

func storedFor(card *seed.Seed, inCluster bool) (Stored, error) {
	values, err := keys.Of(card)
	return Stored{Fingerprint: datadir.Fingerprint(card.Config), Full: card.Config.Token.IsFull(), Card: values.Digests(), Good: revision.Document{Values: values}, Veteran: inCluster}, err
}

// Prepare comes before the card is read. It gives a node from before revisions the seed that it last ran on, so that an edit since then counts as one.
func Prepare(home datadir.Home) error {
	if _, exists, err := File(home).Load(); exists || err != nil {
		return err
	}
	kept, _, err := home.SeedFile().Load()
	if err != nil {
		return err
	}
	last, err := seed.Parse(kept.Files)
	if err != nil {
		return nil //nolint:nilerr // There is none, or none that this release reads.
	}
	memory, err := home.Recall()
	if err != nil {
		return err
	}
	stored, err := storedFor(last, memory.InCluster())
	if err != nil {
		return err
	}
	return File(home).Save(stored)
}

// AfterRemoval returns the seed of a machine that is out of its cluster: the card's, with the users and the network that
// it last had, since a key that was taken away must stay so. It erases all else that the cluster gave it.
func AfterRemoval(file state.File[Stored], card *seed.Seed) (*seed.Seed, error) {
	s, exists, err := file.Load()
	if !exists {
		return card, err
	}
	values, err := keys.Of(card)
	if err != nil {
		return card, err
	}
	// With these it can still hear of a reset.
	ways := []string{keys.Role, keys.Peers, keys.Subnet}
	erased := func(name string) bool { return keys.Named(name).InBlock() && !slices.Contains(ways, name) }
	maps.DeleteFunc(s.Good.Values, func(name string, _ json.RawMessage) bool { return erased(name) })
	maps.DeleteFunc(s.Card, func(name string, _ keys.Digest) bool { return erased(name) })
	last, err := s.Good.Values.With(values, keys.Differing(s.Card, values.Digests())).Seed(card)
	if err != nil {
		return card, err
	}
	if s.Left {
		return last, nil
	}
	return last, file.Overwrite(Stored{Fingerprint: s.Fingerprint, Full: s.Full, Card: s.Card, Good: revision.Document{Values: s.Good.Values, Own: s.Good.Own}, Left: true})
}
