package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	// goneAfter is how long a worker is waited for, before the rollout goes on without it.
	goneAfter = 30 * time.Second
	// hangGrace is how long after its trial's end a system that hangs is reset.
	hangGrace = 2 * time.Minute
	// These bound what holders of a worker token can put into etcd.
	maxFailures = 100
	maxReason   = 600
)

// Step is what the leader is to do.
type Step struct {
	// State is to be stored.
	State State
	// HandOver names the voter that is to lead, if any.
	HandOver cluster.NodeID
	// Waiting says what is in the way, if anything is.
	Waiting string
}

// WantsBackup reports whether the leader is to take one now.
func (s State) WantsBackup() bool { return s.Active && s.Halted == "" && s.Backup == "" }

// Evicts reports whether a drain is of use. With no other node to go to, pods are best left where
// they are. And without a kubelet, as on a machine that was re-flashed, they would never finish stopping.
func (s State) Evicts(id cluster.NodeID, nodes []Node) bool {
	held := func(n Node) bool { return !n.Healthy && s.Hold(n, nodes).Code != "" }
	own := View{Nodes: nodes}.node(id)
	return !held(own) && !own.Edge &&
		slices.ContainsFunc(nodes, func(n Node) bool { return n.ID != id && !n.Edge && n.Silent <= goneAfter && !held(n) })
}

// Next returns the step that brings the cluster closer to its release.
func Next(s State, v View) Step {
	t := &turn{State: s, view: v}
	t.Upgrades, t.Failures, t.Stragglers = slices.Clone(s.Upgrades), slices.Clone(s.Failures), slices.Clone(s.Stragglers)
	t.followVoters()
	for i := range t.Upgrades {
		t.advance(&t.Upgrades[i])
	}
	t.forget()
	switch {
	case t.Halted != "":
	case t.WantsBackup() && v.BackupErr != nil:
		t.Halted = "no backup could be taken: " + v.BackupErr.Error()
	case t.WantsBackup():
		t.Backup = v.Backup
	default:
		t.begin()
		t.finish()
	}
	return Step{State: t.State, HandOver: t.handOver, Waiting: t.waiting}
}

// turn is one call of Next.
type turn struct {
	State
	view     View
	handOver cluster.NodeID
	waiting  string
}

func (t *turn) wait(reason string) { t.waiting = cmp.Or(t.waiting, plain(reason)) }

func plain(reason string) string {
	return health.Printable(fmt.Sprintf("%.*s", maxReason, strings.TrimSuffix(reason, ".")))
}

// followVoters takes for the cluster's release what all voters run, as after they were flashed one by one.
func (t *turn) followVoters() {
	voters := members(t.view.Nodes)
	if t.Active || len(t.Upgrades) > 0 || len(voters) == 0 {
		return
	}
	common := voters[0].Release
	if common.Version == "" || common.Version == t.Release.Version || slices.ContainsFunc(voters, func(n Node) bool { return n.Release.Version != common.Version }) {
		return
	}
	t.State = State{Release: common, Former: t.Release}
	t.Stragglers = idsOf(t.view.Nodes, func(n Node) bool { return n.Release.Older(common) })
}

// forget drops what is over.
func (t *turn) forget() {
	t.Upgrades = without(t.Upgrades, func(m NodeUpgrade) bool { return m.Stage == "" })
	t.Stragglers = without(t.Stragglers, func(id cluster.NodeID) bool {
		n := t.view.node(id)
		return n.live() && !t.due(n) // Of a silent one, the record may be from a backup.
	})
	t.Failures = without(t.Failures, func(f Failure) bool { return !t.due(t.view.node(f.Node)) })
}

// without returns nil for an empty list, as it comes back from storage.
func without[T any](items []T, drop func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(slices.Clone(items), drop)...)
}

func (t *turn) advance(move *NodeUpgrade) {
	n := t.view.node(move.Node)
	obstacle, tried := t.view.Chores[move.Node]
	work := n.Slots.Work
	if work.NodeUpgrade != move.ID {
		work = cluster.Work{}
	}
	switch {
	case n.ID == "" || move.Stage == Uncordon && tried && obstacle == nil:
		move.Stage = ""
	case move.Stage == Uncordon:
		if obstacle != nil {
			t.wait(fmt.Sprintf("%s cannot be uncordoned yet: %v", n.Name, obstacle))
		}
	case work.Failure != "":
		t.fail(move, n, work.Failure)
	case move.Stage == Boot:
		t.checkTrial(move, n)
	case t.Halted != "" || n.Silent > goneAfter || !t.due(n):
		move.Stage = Uncordon
	// The next leader may be of a release that would forget the order.
	case n.ID == t.view.Leader && t.view.Busy != "":
		t.wait(t.view.Busy)
	case t.handsOver(n):
	case !work.Written:
		t.wait(work.Obstacle)
	case t.obstacleFor(n) != "":
		t.wait(t.obstacleFor(n))
	case n.Member && checkEtcdData(t.Release, t.view.EtcdData) != nil:
		t.fail(move, n, checkEtcdData(t.Release, t.view.EtcdData).Error())
	case t.copyInTheWay(n) != "":
		t.wait(t.copyInTheWay(n))
	case t.view.Busy != "":
		t.wait(t.view.Busy)
	case move.Stage == Write:
		move.Stage = Drain
	case obstacle != nil:
		t.wait(fmt.Sprintf("%s is not drained yet: %v", n.Name, obstacle))
	case tried:
		move.Stage, move.EndBoot = Boot, n.Boot
	}
}

// handsOver moves the lead, and with it the VIP, away from a node: if possible to one whose turn is over.
func (t *turn) handsOver(n Node) bool {
	if n.ID != t.view.Leader {
		return false
	}
	for _, other := range members(t.view.Nodes) {
		if other.ID != n.ID && !other.Learner && other.Healthy && other.CanLead && t.UpgradeOf(other.ID).ID == 0 && (t.handOver == "" || !t.due(other)) {
			t.handOver = other.ID
		}
	}
	return t.handOver != ""
}

func (t *turn) checkTrial(move *NodeUpgrade, n Node) {
	switch {
	case n.Silent > 2*(move.TrialTimeout+hangGrace):
		t.fail(move, n, "it has not come back from its reboot")
	case !n.live() || n.Boot == move.EndBoot || n.Slots.Trial:
	case n.Release.Version == move.Version:
		move.Stage = Uncordon
	case n.Slots.GaveUp != "":
		t.fail(move, n, fmt.Sprintf("it fell back to %s, because %s", n.Release.Version, n.Slots.GaveUp))
	case move.Retried:
		t.fail(move, n, fmt.Sprintf("it fell back to %s twice, after a panic, a hang or a root that fails verification; its console shows which", n.Release.Version))
	case move.Version != t.Release.Version:
		move.Stage = Uncordon
	default:
		// A power cut leaves no word either, and is no reason to halt.
		move.ID, move.Stage, move.EndBoot, move.Retried = t.view.Serial, Write, "", true
	}
}

func (t *turn) fail(move *NodeUpgrade, n Node, reason string) {
	move.Stage = Uncordon
	if move.Version != t.Release.Version {
		return // The operator has turned back meanwhile.
	}
	reason = plain(reason)
	t.Failures = append(t.Failures, Failure{n.ID, reason})
	if t.Active {
		t.Halted = cmp.Or(t.Halted, fmt.Sprintf("%s could not be brought to %s: %s", n.Name, move.Version, reason))
	}
}

// obstacleFor says why a node must not go down now.
func (t *turn) obstacleFor(n Node) string {
	voters := members(t.view.Nodes)
	if n.Member && len(voters) == 2 {
		return "with two voters, a reboot would lose the quorum; add a machine"
	}
	for _, other := range t.view.Nodes {
		rebooting := t.UpgradeOf(other.ID).Stage == Boot
		switch {
		case other.ID == n.ID:
		case other.Member && rebooting:
			return "the voter " + other.Name + " is being rebooted"
		case n.Member && other.Member && (!other.Healthy || other.Learner):
			return "the voter " + other.Name + " is not healthy"
		case !n.Member && other.Member && kubernetesAhead(t.Release, other.Release) > 0:
			return "the voter " + other.Name + " comes first"
		case t.phaseOf(other) < t.phaseOf(n) && (rebooting || t.due(other) && t.failureOf(other.ID) == "" && !t.passesOver(other)):
			if !other.live() {
				return other.Name + " comes first and does not answer; power it on, or remove it"
			}
			return other.Name + " comes first"
		}
	}
	return ""
}

// copyInTheWay keeps the two copies of a mirrored volume from being down at once, or both drained, which would leave its pods no node.
func (t *turn) copyInTheWay(n Node) string {
	duties := t.view.Duties[n.ID]
	if t.Options.Force {
		return ""
	}
	for _, partner := range duties.Partners {
		if stage := t.UpgradeOf(partner).Stage; stage == Boot || t.UpgradeOf(n.ID).Stage == Write && (stage == Drain || stage == Uncordon) {
			return t.view.node(partner).Name + " comes first, as it shares a mirrored volume with " + n.Name
		}
	}
	return duties.Obstacle(n.Name)
}

// passesOver reports whether a worker is gone, and could not come back with a kubelet that is too new.
func (t *turn) passesOver(n Node) bool {
	return !n.Member && n.Silent > goneAfter && kubernetesAhead(n.Release, t.Release) <= 0
}

func (t *turn) begin() {
	for _, n := range t.queue(t.view) {
		limit, moving := cmp.Or(t.Options.Concurrency, DefaultConcurrency), 0
		if n.Member {
			limit = 1
		}
		for _, move := range t.Upgrades {
			if t.view.node(move.Node).Member == n.Member {
				moving++
			}
		}
		if moving >= limit || t.UpgradeOf(n.ID).ID != 0 || t.failureOf(n.ID) != "" || n.Slots.Trial || len(t.Failures) >= maxFailures {
			continue
		}
		if !n.live() {
			if t.Active && !t.passesOver(n) {
				t.wait(n.Name + " does not answer; power it on, or remove it")
			}
			continue
		}
		found, err := t.source(n, t.view.Nodes)
		switch obstacle := t.obstacleFor(n); {
		case obstacle != "":
			if len(t.Upgrades) == 0 {
				t.wait(obstacle)
			}
		case err != nil:
			t.wait(err.Error())
			if n.Member {
				return // The leader must not get ahead of it.
			}
		default:
			t.Upgrades = append(t.Upgrades, NodeUpgrade{
				ID: t.view.Serial, Node: n.ID, Version: found.Version, Digest: found.Digest, Stage: Write,
				TrialTimeout: cmp.Or(t.Options.TrialTimeout, DefaultTrialTimeout),
			})
		}
	}
}

func (t *turn) finish() {
	if !t.Active || len(t.Upgrades) > 0 || slices.ContainsFunc(t.queue(t.view), func(n Node) bool { return !t.passesOver(n) }) {
		return
	}
	t.Active, t.Digests, t.Options.Force = false, nil, false
}
