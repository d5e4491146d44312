// Package nodeop is the one queue that takes nodes down. An order is stored in etcd, so any
// leader carries it on. Upgrades take their turns in it too: see Node.Upgrading and Step.Busy.
package nodeop

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// Kind is what happens to a node once it is drained.
type Kind string

// The kinds.
const (
	Reboot Kind = "reboot"
	Remove Kind = "remove"
	// Reset is Remove, after which the machine wipes itself and joins as a new node.
	Reset Kind = "reset"
	// Shutdown is a Reboot for which somebody must switch the machine on.
	Shutdown Kind = "shutdown"
	// Rename is a Reboot from which the node comes back under another name.
	Rename Kind = "rename"
	// Halt is one node's part in a shutdown of the whole cluster.
	Halt Kind = "halt"
)

// Removes reports whether the node leaves the cluster. Any other kind is a reboot to the queue, also one from a later release.
func (k Kind) Removes() bool { return k == Remove || k == Reset }

// PowersOff reports whether the machine stays off.
func (k Kind) PowersOff() bool { return k == Shutdown || k == Halt }

// Stage is how far an operation is.
type Stage string

// The stages, in order. An operation that succeeds leaves the queue.
const (
	Waiting  Stage = "waiting"
	Draining Stage = "draining"
	// Down cannot be withdrawn. It lasts until the node is Ready in another boot, or has left.
	Down        Stage = "down"
	Uncordoning Stage = "uncordoning"
	// Failed stays for a while, for whoever gave the order to read.
	Failed Stage = "failed"
)

// Op is one order for one node.
type Op struct {
	ID    int64          `json:"id"`
	Node  cluster.NodeID `json:"node"`
	Kind  Kind           `json:"kind"`
	Stage Stage          `json:"stage"`
	// NoDrain leaves the pods to be stopped by the machine itself.
	NoDrain bool `json:"noDrain,omitempty"`
	// Force lets the only voter reboot, a reset wipe volumes, and the last good copy of a mirrored volume go down.
	Force bool `json:"force,omitempty"`
	// EndBoot is the boot that a reboot ends, so that it is followed once.
	EndBoot string `json:"endBoot,omitempty"`
	// Boot is the one that a Halt was ordered in, and the only one that it holds for.
	Boot string `json:"boot,omitempty"`
	// OldName and NewName are those of a Rename.
	OldName string `json:"oldName,omitempty"`
	NewName string `json:"newName,omitempty"`
	// Failure is set in the stage Failed, and while the drain is undone on the way there.
	Failure string `json:"failure,omitempty"`
}

// Leaves reports whether the node is on its way out of the cluster.
func (op Op) Leaves() bool { return op.Kind.Removes() && op.Stage == Down }

// Renames reports whether the node has its new name, and what was bound to the old one may have yet to follow.
func (op Op) Renames() bool { return op.Kind == Rename && op.Stage == Down }

// Queue is in the order of arrival, and is never changed in place. A node has at most one Op that has not Failed, beside a rename that must be finished.
type Queue []Op

// Of returns the zero Op for a node that has none under way. Of two, it returns the later once that is Down.
func (q Queue) Of(node cluster.NodeID) Op {
	later := q.find(func(op Op) bool { return op.Node == node && op.Stage == Down && op.Kind != Rename })
	return cmp.Or(later, q.find(func(op Op) bool { return op.Node == node && op.Stage != Failed }))
}

// Latest is Of, but of two it always returns the later.
func (q Queue) Latest(node cluster.NodeID) Op {
	return cmp.Or(q.find(func(op Op) bool { return op.Node == node && op.Stage != Failed && !op.Renames() }), q.Of(node))
}

// Unfinished returns what must go on after a restore: a rename whose node has its new name already.
func (q Queue) Unfinished() Queue {
	return append(Queue(nil), slices.DeleteFunc(slices.Clone(q), func(op Op) bool { return !op.Renames() })...)
}

// ByID returns the zero Op for one that has left the queue.
func (q Queue) ByID(id int64) Op { return q.find(func(op Op) bool { return op.ID == id }) }

// Reserves reports whether a rename keeps a name from other machines.
func (q Queue) Reserves(name string) bool {
	return slices.ContainsFunc(q, func(op Op) bool {
		return op.Stage != Failed && name != "" && (op.OldName == name || op.NewName == name)
	})
}

func (q Queue) find(matches func(Op) bool) Op {
	if i := slices.IndexFunc(q, matches); i >= 0 {
		return q[i]
	}
	return Op{}
}

// Add takes an order. It replaces an earlier one for its node, and inherits that one's cordon.
func (q Queue) Add(order Op) Queue {
	q = slices.Clone(q)
	for i, op := range q {
		switch {
		case op.Node != order.Node || op.Stage == Failed || op.Renames():
		case op.Stage == Waiting || op.Stage == Draining || op.Stage == Down && !op.Kind.Removes():
			q[i].Stage, q[i].Failure = Failed, "a later order has replaced this one"
		case op.Failure != "":
			q[i].Stage = Failed
		default:
			q[i].Stage = ""
		}
	}
	order.Stage = Waiting
	return append(q.compact(), order)
}

// Withdraw takes an order back, unless its node is going down already.
func (q Queue) Withdraw(id int64) Queue {
	q = slices.Clone(q)
	for i, op := range q {
		if op.ID == id && (op.Stage == Waiting || op.Stage == Draining) {
			q[i].fail("the order was withdrawn")
		}
	}
	return q
}

// fail undoes the drain first, if there was one.
func (op *Op) fail(reason string) {
	if op.Stage == Waiting {
		op.Stage, op.Failure = Failed, reason
	} else {
		op.Stage, op.Failure = Uncordoning, reason
	}
}

// compact drops what is over. An empty queue is nil, as it comes back from storage.
func (q Queue) compact() Queue {
	return append(Queue(nil), slices.DeleteFunc(q, func(op Op) bool { return op.Stage == "" })...)
}

// Node is what the leader knows of one machine.
type Node struct {
	ID   cluster.NodeID
	Name string
	// Voter is true of a voting member of etcd, and EtcdUp if that member answers.
	Voter, EtcdUp bool
	MayVote       bool
	Live, Ready   bool
	Boot          string
	// Upgrading is true while an upgrade has the node down. Orders go before one that only drains, which may be waiting for them.
	Upgrading bool
	// Leaving is true from a removal until the node has left etcd.
	Leaving bool
}

// View is the leader's snapshot.
type View struct {
	Nodes  []Node
	Duties map[cluster.NodeID]cluster.Duties
	// Chores holds, by Op, what came of the leader's try at draining or uncordoning: nil if it is done.
	Chores map[int64]error
	// InStage holds, by Op, how long this leader has seen it in its stage. Stored times would follow clocks that jump.
	InStage map[int64]time.Duration
}

func (v View) node(id cluster.NodeID) Node {
	if i := slices.IndexFunc(v.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return v.Nodes[i]
	}
	return Node{}
}
