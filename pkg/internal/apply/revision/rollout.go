package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// A machine that has the turn may be silent for this long. It goes back by itself well before.
	silentInTrial, silentInReboot = 3 * time.Minute, 20 * time.Minute
	// stuckAfter is beyond a wait in the queue, a drain and a trial together.
	stuckAfter = time.Hour
	// vipSettles covers a probe for the address, and the API servers' reading of their new certificates.
	vipSettles, vipWithin = 3 * time.Second, time.Minute
	bootAndTrial          = 15 * time.Minute
	readWithin            = 2 * time.Second
	longestCause          = 600
)

// Rollout is how far the last revision is.
type Rollout struct {
	// Proven is true once it has passed on one machine. Only then do the cluster's settings follow it.
	Proven bool `json:"proven,omitempty"`
	// Excused can neither prove it nor fail it.
	Excused []cluster.NodeID `json:"excused,omitempty"`
}

// Turn is the one machine that is trying a change by itself. The zero Turn is nobody's.
type Turn struct {
	Node   cluster.NodeID  `json:"node"`
	Digest string          `json:"digest"`
	Needs  wire.Disruption `json:"needs,omitempty"`
	// Reboot is the ID of its order in the queue.
	Reboot int64 `json:"reboot,omitempty"`
}

// Node is what the leader knows of one machine.
type Node struct {
	ID                        cluster.NodeID
	Name, Boot                string
	Full, Voter, Leads, Ready bool
	// Silent is zero while it checks in. Below wire.SilentAfter, a new leader has yet to hear from it.
	Silent time.Duration
	// Upgrading is true while its system is on trial.
	Upgrading bool
	Config    wire.ConfigStatus
	// Untainted is true while its Node has yet to get its taints.
	Untainted bool
}

// View is the leader's snapshot.
type View struct {
	Nodes []Node
	Queue nodeop.Queue
	// Serial is an ID for an order, and Idle is how long this leader has seen the same turn.
	Serial int64
	Idle   time.Duration
	// VIPSince is how long the cluster has had its VIP. VIPTrouble says why the leader does not hold it, and is final if VIPRefused.
	VIPSince   time.Duration
	VIPTrouble string
	VIPRefused bool
}

// Step is what the leader is to do.
type Step struct {
	// State and Queue are to be stored together.
	State State
	Queue nodeop.Queue
	// Orders are for each machine.
	Orders map[cluster.NodeID]wire.ConfigOrder
	// Waiting is empty once no machine that is on will change any more.
	Waiting string
}

// RollOut begins the rollout of a revision that follows the state before.
func (s State) RollOut(before State, nodes []Node) State {
	s.Rollout = &Rollout{}
	harmless := s.Last().Machine == "" && !slices.ContainsFunc(s.Last().Keys(), func(name string) bool { return !keys.Named(name).Harmless() })
	for _, n := range nodes {
		had := before.Target(n.ID)
		hasRefused := n.Config.Has != had && n.Config.Refused.Digest == had
		// A holder of the worker token must not be able to keep an SSH key from being revoked.
		if had == s.Target(n.ID) || hasRefused || harmless && !n.Full {
			s.Rollout.Excused = append(s.Rollout.Excused, n.ID)
		}
	}
	return s
}

// InForce reports whether the cluster's settings are to be those of Shared.
func (s State) InForce() bool { return s.Number > 0 && (s.Rollout == nil || s.Rollout.Proven) }

// Next moves the machines on towards what they are to run with: one first, voters that restart
// something one at a time, reboots through the queue, and all others together.
func Next(s State, v View) Step {
	p := &planner{Step: Step{State: s.clone(), Queue: v.Queue}, View: v}
	maps.DeleteFunc(p.State.Machines, func(id cluster.NodeID, _ Machine) bool { return p.node(id).ID == "" })
	for _, op := range v.Queue {
		if given, has := p.State.Taints[op.OldName]; has && op.Renames() {
			p.State.Taints[op.NewName] = given
		}
	}
	maps.DeleteFunc(p.State.Taints, func(name string, _ []string) bool {
		return !slices.ContainsFunc(v.Nodes, func(n Node) bool { return n.Name == name })
	})
	p.order()
	if cause := p.failure(); cause != "" && s.Rollout != nil {
		d := p.State.draft()
		d.revert(s.Last())
		d.Rollout, d.History[len(d.History)-1].Failure = nil, health.Printable(fmt.Sprintf("%.*s", longestCause, cause))
		p.State = d.State
		p.order()
	}
	p.followTurn()
	p.release()
	return p.Step
}

type planner struct {
	Step
	View View
	// behind are the machines that are on and may yet take what they are to run with.
	behind []Node
}

func (p *planner) node(id cluster.NodeID) Node {
	if i := slices.IndexFunc(p.View.Nodes, func(n Node) bool { return n.ID == id }); i >= 0 {
		return p.View.Nodes[i]
	}
	return Node{}
}

func (p *planner) order() {
	p.Orders, p.behind = map[cluster.NodeID]wire.ConfigOrder{}, nil
	for _, n := range p.View.Nodes {
		if !p.State.Knows(n.ID, n.Full) {
			// The first revision is of the leader's card, as the cluster's settings are.
			p.Orders[n.ID] = wire.ConfigOrder{WantsCard: p.State.Number > 0 || n.Leads}
			continue
		}
		order := wire.ConfigOrder{Digest: p.State.Target(n.ID), Unmet: p.State.Unmet(n.ID)}
		if n.Config.Has != order.Digest || n.Config.Stage == wire.ConfigTrial {
			order.Revision = p.State.attempt()
		}
		p.Orders[n.ID] = order
		held := p.State.Machines[n.ID].Held != "" && n.Config.Needs == wire.NeedsReboot
		if order.Revision != 0 && n.Silent == 0 && n.Config.Stage != "" && n.Config.Stage != wire.ConfigEdited && !n.Config.Refused.Answers(order) && !held {
			p.behind = append(p.behind, n)
		}
	}
}

// failure says why the revision that is under way must be taken back.
func (p *planner) failure() string {
	if p.State.Rollout == nil {
		return ""
	}
	for _, n := range p.View.Nodes {
		if order := p.Orders[n.ID]; order.Revision != 0 && n.Config.Refused.Answers(order) && p.counts(n) {
			return n.Name + " went back, because " + n.Config.Refused.Cause
		}
	}
	switch cause := p.turnFailure(); {
	case cause != "" && p.counts(p.turnsNode()):
		return cause
	case p.movesVIP() && p.View.VIPTrouble != "" && (p.View.VIPRefused || p.View.VIPSince > vipWithin):
		return p.View.VIPTrouble
	}
	if i := slices.IndexFunc(p.behind, p.counts); i >= 0 && p.View.Idle > stuckAfter {
		return p.behind[i].Name + " has not taken it in an hour"
	}
	return ""
}

// counts reports whether what becomes of a machine says something about the revision that is under way.
func (p *planner) counts(n Node) bool {
	return n.ID != "" && p.State.Rollout != nil && !slices.Contains(p.State.Rollout.Excused, n.ID)
}

func (p *planner) movesVIP() bool {
	return p.State.Rollout != nil && p.State.Rollout.Proven && slices.Contains(p.State.Last().Keys(), keys.VIP)
}

func (p *planner) turnFailure() string {
	turn, limit := p.State.Turn, silentInTrial
	if turn.Needs == wire.NeedsReboot {
		limit = silentInReboot
	}
	n, op := p.node(turn.Node), p.Queue.ByID(turn.Reboot)
	switch {
	case n.ID == "" || turn.Digest != p.Orders[n.ID].Digest:
	case n.Silent > limit:
		return n.Name + " fell silent as it tried the change, and has not come back"
	case turn.Reboot != 0 && op.Stage == nodeop.Failed && n.Config.Stage == wire.ConfigStaged && p.Queue.Of(n.ID).ID == 0:
		return n.Name + " cannot reboot: " + op.Failure
	}
	return ""
}

// followTurn ends the turn, or orders its reboot.
func (p *planner) followTurn() {
	turn := &p.State.Turn
	n := p.node(turn.Node)
	order, op := p.Orders[n.ID], p.Queue.Of(n.ID)
	switch waits := slices.ContainsFunc(p.behind, func(other Node) bool { return other.ID == n.ID }); {
	case turn.Node == "":
	case n.ID == "" || turn.Digest != order.Digest || p.turnFailure() != "":
		if failed := p.Queue.ByID(turn.Reboot); turn.Digest == order.Digest && failed.Stage == nodeop.Failed {
			p.State.hold(n.ID, failed.Failure)
			p.order()
		}
		p.Queue, *turn = p.Queue.Withdraw(turn.Reboot), Turn{}
	case n.Silent > 0:
	case order.Revision == 0 && turn.Reboot != 0 && op.ID == turn.Reboot && n.Ready && p.View.Idle < stuckAfter: // It is opened to pods again first.
	case order.Revision == 0:
		if p.counts(n) {
			p.prove()
		}
		*turn = Turn{}
	case !waits:
		p.Queue, *turn = p.Queue.Withdraw(turn.Reboot), Turn{}
	// A reboot that is over stays in the queue for as long as its node is not Ready, which this change may mend.
	case n.Config.Stage == wire.ConfigStaged && (op.ID == 0 || op.Kind == nodeop.Reboot && op.Stage == nodeop.Down && op.EndBoot != n.Boot):
		voters := slices.DeleteFunc(slices.Clone(p.View.Nodes), func(n Node) bool { return !n.Voter })
		turn.Reboot = p.View.Serial
		p.Queue = p.Queue.Add(nodeop.Op{ID: turn.Reboot, Node: n.ID, Kind: nodeop.Reboot, Force: len(voters) == 1})
	}
}

func (p *planner) prove() {
	if r := p.State.Rollout; r != nil && !r.Proven {
		p.State.Rollout, p.View.VIPSince = &Rollout{Proven: true, Excused: r.Excused}, 0
		p.View.VIPTrouble, p.View.VIPRefused = "", false
	}
}

// release gives out the next turn, lets go those that need none, and ends the rollout.
func (p *planner) release() {
	unheard := slices.ContainsFunc(p.View.Nodes, func(n Node) bool { return n.Silent > 0 && n.Silent < wire.SilentAfter })
	if !slices.ContainsFunc(p.behind, p.counts) && !p.counts(p.turnsNode()) && !unheard {
		p.prove()
	}
	proven := p.State.Rollout == nil || p.State.Rollout.Proven
	hasRead := func(n Node) bool { return n.Config.Next == p.Orders[n.ID].Digest && !n.Upgrading }
	alone := func(n Node) bool {
		return !proven || n.Config.Needs == wire.NeedsReboot || n.Config.Needs == wire.NeedsRestart && n.Voter
	}
	slices.SortStableFunc(p.behind, goesFirst)
	// Which machine should go first is known only when all have read the change. A worker that is slow to is not waited for.
	allRead := !slices.ContainsFunc(p.behind, func(n Node) bool { return !n.Upgrading && !hasRead(n) && (n.Voter || p.View.Idle < readWithin) })
	if i := slices.IndexFunc(p.behind, func(n Node) bool { return hasRead(n) && alone(n) && (proven || p.counts(n)) }); i >= 0 && p.State.Turn.Node == "" && (proven || allRead) {
		next := p.behind[i]
		p.State.Turn = Turn{Node: next.ID, Digest: p.Orders[next.ID].Digest, Needs: next.Config.Needs}
	}
	votersRestart := slices.ContainsFunc(p.behind, func(n Node) bool { return n.Voter && n.Config.Needs == wire.NeedsRestart })
	for _, n := range p.View.Nodes {
		order := p.Orders[n.ID]
		order.Go = order.Revision != 0 && (n.ID == p.State.Turn.Node || hasRead(n) && !alone(n) && (n.Config.Needs == wire.NeedsNothing || !votersRestart))
		p.Orders[n.ID] = order
	}
	// Those that do not count catch up as a machine does that was off.
	rest := slices.ContainsFunc(p.behind, p.counts) || p.counts(p.turnsNode()) || p.movesVIP() && p.View.VIPTrouble != ""
	if p.Waiting = p.waitsFor(unheard); p.Waiting == "" || proven && !rest && !unheard && p.View.Idle > vipWithin {
		p.State.Rollout = nil
	}
}

func (p *planner) turnsNode() Node { return p.node(p.State.Turn.Node) }

func (p *planner) waitsFor(unheard bool) string {
	turn := p.turnsNode()
	untainted := slices.IndexFunc(p.View.Nodes, func(n Node) bool { return n.Untainted && n.Ready && n.Silent == 0 })
	switch {
	case turn.ID != "" && p.State.Turn.Needs == wire.NeedsReboot:
		return turn.Name + " to reboot with the change"
	case turn.ID != "":
		return turn.Name + " to try the change"
	// Nobody is kept waiting for ever by a machine that does not even read it.
	case len(p.behind) > 0 && p.State.Rollout == nil && p.View.Idle > bootAndTrial:
		return ""
	case len(p.behind) == 1:
		return p.behind[0].Name + " to take the change"
	case len(p.behind) > 1:
		return fmt.Sprint(len(p.behind), " machines to take the change")
	case p.State.Rollout == nil:
		return ""
	case unheard:
		return "the new leader to hear from every machine"
	case untainted >= 0 && p.View.Idle < vipWithin: // They are set later if Kubernetes does not answer now.
		return p.View.Nodes[untainted].Name + " to get its taints"
	case p.movesVIP() && (p.View.VIPSince < vipSettles || p.View.VIPTrouble != ""):
		return "the VIP to move"
	}
	return ""
}

// goesFirst puts first the machine on which a change shows most and costs least: a
// voter runs every component, a worker's reboot risks no quorum, and the leader's costs an election.
func goesFirst(a, b Node) int {
	rank := func(n Node) bool { return n.Voter != (n.Config.Needs == wire.NeedsReboot) }
	return cmp.Or(
		cmp.Compare(b.Config.Needs, a.Config.Needs), cluster.TrueFirst(a.Ready, b.Ready),
		cluster.TrueFirst(rank(a), rank(b)), cluster.TrueFirst(!a.Leads, !b.Leads), cmp.Compare(a.Name, b.Name),
	)
}
