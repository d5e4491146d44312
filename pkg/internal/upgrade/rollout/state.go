// Package rollout decides how a cluster moves from one release to another. All that
// it must remember is its State, which lives in etcd, so any leader carries on.
package rollout

import (
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// The defaults of Options.
const (
	DefaultConcurrency  = 1
	DefaultTrialTimeout = 10 * time.Minute
)

// Options are the operator's choices. They also hold for machines that are brought along later.
type Options struct {
	// Concurrency is how many workers may be moved at once.
	Concurrency  int           `json:"concurrency,omitempty"`
	TrialTimeout time.Duration `json:"trialTimeout,omitempty"`
	// Force skips the drain.
	Force bool `json:"force,omitempty"`
}

// State is never changed in place.
type State struct {
	// Release is what the cluster runs, or is on its way to. Former is what it ran before.
	Release cluster.Release `json:"release,omitzero"`
	Former  cluster.Release `json:"former,omitzero"`
	Options Options         `json:"options,omitzero"`
	// Active is true from an order until every node that answers runs Release.
	Active bool `json:"active,omitempty"`
	// Rollback is true if the last order was one.
	Rollback bool `json:"rollback,omitempty"`
	// Digests are those of the order's bundles. They tell a mended build from one of the same version that failed.
	Digests []string `json:"digests,omitempty"`
	// Backup says where the one from before the order is, once it has been taken.
	Backup string `json:"backup,omitempty"`
	// Halted is why nothing more is begun, until the next order.
	Halted   string        `json:"halted,omitempty"`
	Upgrades []NodeUpgrade `json:"moves,omitempty"`
	// Stragglers were in the cluster when it changed its release. They run pods until their turn comes.
	Stragglers []cluster.NodeID `json:"stragglers,omitempty"`
	// Failures are not tried again before the next order.
	Failures []Failure `json:"failures,omitempty"`
}

// Stage is how far a move is.
type Stage string

// The stages, in order.
const (
	// Write has the node fill its idle slot.
	Write Stage = "write"
	// Drain has the leader evict the node's pods.
	Drain Stage = "drain"
	// Boot has the node try the slot, and lasts until it is confirmed or the node is back on the old one.
	Boot Stage = "boot"
	// Uncordon has the leader undo the drain, whatever the outcome.
	Uncordon Stage = "reopen"
)

// NodeUpgrade takes one node to one bundle.
type NodeUpgrade struct {
	// ID is new for each attempt.
	ID      int64          `json:"id"`
	Node    cluster.NodeID `json:"node"`
	Version string         `json:"version"`
	Digest  string         `json:"digest"`
	Stage   Stage          `json:"stage"`
	// EndBoot is the boot that the stage Boot ends, so that it is followed once.
	EndBoot      string        `json:"endBoot,omitempty"`
	TrialTimeout time.Duration `json:"trialTimeout"`
	// Retried is true of the second attempt.
	Retried bool `json:"retried,omitempty"`
}

// Failure is a move that did not succeed.
type Failure struct {
	Node   cluster.NodeID `json:"node"`
	Reason string         `json:"reason"`
}

// UpgradeOf returns the zero NodeUpgrade for a node that has none.
func (s State) UpgradeOf(id cluster.NodeID) NodeUpgrade {
	return find(s.Upgrades, func(m NodeUpgrade) bool { return m.Node == id })
}

func (s State) failureOf(id cluster.NodeID) string {
	return find(s.Failures, func(f Failure) bool { return f.Node == id }).Reason
}

// Reborn returns the state in which restored or recovered data goes on. The backup from
// before an upgrade holds the order for it, which must not be carried out again.
func (s State) Reborn(running cluster.Release, nodes []Node) State {
	reborn := State{Release: running, Stragglers: idsOf(nodes, func(n Node) bool {
		// The record may be older than the node, so one that the order covered may be ahead by now.
		return n.Release.Older(running) || kubernetesAhead(n.Release, running) > 0 || s.Active && kubernetesAhead(s.Release, running) > 0
	})}
	for _, move := range s.Upgrades {
		move.Stage = Uncordon
		reborn.Upgrades = append(reborn.Upgrades, move)
	}
	return reborn
}

// Node is what the leader knows of one machine.
type Node struct {
	ID         cluster.NodeID
	Name, Arch string
	Release    cluster.Release
	// Member is true of voters and of learners.
	Member, Learner bool
	// Edge is true at another site, which is no place for other nodes' pods, nor they for its.
	Edge bool

	// Silent is how long the node has not been heard, and zero while it is. What follows is unknown then.
	Silent time.Duration
	// Healthy is true if it is Ready, with all of its control plane if it has one, and not about to go down.
	Healthy bool
	// CanLead is true if it could hold the VIP.
	CanLead bool
	Boot    string
	Slots   cluster.Slots
}

func (n Node) live() bool { return n.Silent == 0 }

// View is the leader's snapshot.
type View struct {
	Nodes  []Node
	Leader cluster.NodeID
	// Duties are only known while a node is being upgraded.
	Duties map[cluster.NodeID]cluster.Duties
	// EtcdData is the version of etcd that its files need.
	EtcdData string
	// Serial is greater than the ID of any move so far. It grows by at least one with each stored state.
	Serial int64
	// Chores holds, by node, what came of the leader's try at the stage Drain or Uncordon: nil if it is done.
	Chores map[cluster.NodeID]error
	// Busy says which of the operator's orders has the turn to take a node down, if one has.
	Busy string
	// Backup or BackupErr is set if the leader has just tried to take one.
	Backup    string
	BackupErr error
}

func (v View) node(id cluster.NodeID) Node {
	return find(v.Nodes, func(n Node) bool { return n.ID == id })
}

func members(nodes []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return !n.Member })
}

func idsOf(nodes []Node, matches func(Node) bool) (ids []cluster.NodeID) {
	for _, n := range nodes {
		if matches(n) {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// find returns the zero value if nothing matches.
func find[T any](items []T, matches func(T) bool) (none T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return none
}
