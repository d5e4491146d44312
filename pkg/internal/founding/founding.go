// Package founding decides whether a blank node waits, joins or founds a cluster.
package founding

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/health"
)

// Record is all that a node remembers about founding. It is zero on a blank disk.
type Record struct {
	Founded bool `json:"founded,omitempty"`
}

// Statement is what a node tells any full-token peer that asks.
type Statement struct {
	ID           cluster.NodeID  `json:"id"`
	Name         string          `json:"name"`
	InitialNodes int             `json:"initialNodes"`
	Fitness      cluster.Fitness `json:"fitness"`
	Member       bool            `json:"member"`
	Record       Record          `json:"record"`
}

// Heard is the latest statement received from one peer.
type Heard struct {
	Statement
	Age time.Duration
}

// View is all that a node knows when it decides.
type View struct {
	Cluster   string
	Self      Statement
	Peers     []Heard
	Listening time.Duration
}

// Action is what a node does once its record is on disk.
type Action int

// The actions.
const (
	Wait Action = iota
	Join
	Found
)

// Decision is a record to persist, and then an action to take.
type Decision struct {
	Record    Record
	Action    Action
	Condition health.Condition
}

// Next returns what a node does next.
func Next(view View) Decision { return Decision{Record: view.Self.Record} }

// Release frees a record of its pledge.
func Release(record Record) Record { return record }
