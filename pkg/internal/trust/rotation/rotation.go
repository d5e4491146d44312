// Package rotation decides how a cluster goes from one token to the next. It has no clock, disk or socket.
//
// A step ends only when every node that is on has it, so those are never more than one phase apart, and
// such nodes understand each other. A node that was off either has the new token and follows, or
// proves its own key for it. The API servers read with every former key for as long as one might write with it.
package rotation

import (
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Step is how far a rotation is. The values are stored.
type Step string

// The steps, in their order.
const (
	// Trust hands out the new token, and has both count.
	Trust Step = "trust"
	// Sign has the control plane sign and encrypt with the new one.
	Sign Step = "sign"
	// Renew gives the nodes new certificates and the pods new tokens, and rewrites the Secrets.
	Renew Step = "renew"
	// Drop ends the old one.
	Drop Step = "drop"
	// Sweep clears away what was made with it. A rotation after a theft has only this step.
	Sweep Step = "sweep"
	Done  Step = ""
)

// State is the one record. The zero State is that of a cluster that was never rotated.
type State struct {
	// Token is the newest, and Count is how many there have been.
	Token pki.TokenID `json:"token,omitempty"`
	Count int         `json:"count,omitempty"`
	Step  Step        `json:"step,omitempty"`
	// Turn is the one member of etcd that is restarting for the step.
	Turn    cluster.NodeID `json:"turn,omitempty"`
	Awaited wire.Awaited   `json:"awaited,omitempty"`
	Issuer  pki.TokenID    `json:"issuer,omitempty"`
	Unswept bool           `json:"unswept,omitempty"`
}

// phases returns what every node has had in a step, and what it is to have at its end.
func (s Step) phases() (floor, goal pki.Phase) {
	switch s {
	case Trust:
		return pki.Held, pki.Trusted
	case Sign:
		return pki.Trusted, pki.Signing
	case Renew:
		return pki.Signing, pki.Signing
	case Drop:
		return pki.Signing, pki.Alone
	}
	return pki.Alone, pki.Alone
}

// Overlaps reports whether the old token still counts everywhere.
func (s State) Overlaps() bool { return s.Step == Trust || s.Step == Sign || s.Step == Renew }

// OrderFor returns a node's order. A member of etcd restarts things for it, and so waits for its turn.
func (s State) OrderFor(id cluster.NodeID, member, full bool) wire.KeyOrder {
	if s.Token == "" {
		return wire.KeyOrder{}
	}
	floor, goal := s.Step.phases()
	order := wire.KeyOrder{Standing: pki.Standing{Token: s.Token, Count: s.Count, Phase: goal}, Issuer: s.Issuer, Unswept: s.Unswept}
	if member && id != s.Turn {
		order.Phase = floor
	}
	if full {
		order.Awaited = s.Awaited
	}
	return order
}

// Begin returns the state in which a rotation starts, by the keyring of a leader that has the new token.
// A phase beyond Held means that it is under way without the record's knowing, as after a theft or a restore.
func (s State) Begin(own pki.Standing, awaited wire.Awaited) State {
	next := State{Token: own.Token, Count: own.Count, Awaited: awaited, Issuer: s.Issuer, Unswept: true}
	switch own.Phase {
	case pki.Held, pki.Trusted:
		next.Step = Trust
	case pki.Signing:
		next.Step = Sign
	case pki.Alone:
		next.Step, next.Issuer = Sweep, own.Token
	}
	return next
}
