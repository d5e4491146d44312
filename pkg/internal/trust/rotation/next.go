package rotation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// PodsFollowWithin is how often Kubernetes' clients read their tokens again, and a little for the kubelet to write them.
	PodsFollowWithin = 70 * time.Second
	// Patience is for a node outside etcd that does not follow. It catches up later, as one that was off.
	Patience = 2 * time.Minute
)

// Node is what the leader knows of one machine.
type Node struct {
	ID   cluster.NodeID
	Name string
	// Member is true of a learner too. EtcdUp is from its etcd itself, which outlasts the daemon.
	Member, EtcdUp, CanLead bool
	// Silent is zero while it checks in. Below wire.SilentAfter, a new leader has yet to hear from it.
	Silent time.Duration
	// Busy is true while something else is taking it down.
	Busy   bool
	Keys   wire.KeyStatus
	Issuer pki.TokenID
}

// View is the leader's snapshot.
type View struct {
	Nodes  []Node
	Leader cluster.NodeID
	// Age is how long this leader has seen the step.
	Age time.Duration
	// Swept is how long ago the sweep that the last plan asked for has ended, and zero until it has.
	Swept time.Duration
}

// Plan is what the leader is to do.
type Plan struct {
	State    State
	HandOver cluster.NodeID
	// Sweep asks for the Secrets to be rewritten, and for what else was made with a former key to be renewed.
	Sweep bool
	// Waiting is empty once the step is Done.
	Waiting string
}

// Next moves a rotation on.
func Next(s State, v View) Plan {
	s.Awaited = stillAwaited(s, v.Nodes)
	p := Plan{State: s}
	if s.Step == Done {
		// A member that is away may come back with its API server running, and write with the old key before it hears.
		p.Sweep = s.Unswept && !slices.ContainsFunc(v.Nodes, func(n Node) bool { return n.Member && !s.isThrough(n) })
		p.State.Unswept = s.Unswept && (!p.Sweep || v.Swept == 0)
		return p
	}
	if p.Waiting = p.moveMembers(v); p.Waiting != "" {
		return p
	}
	if p.Waiting = s.waitsForOthers(v); p.Waiting != "" {
		return p
	}
	p.Sweep = s.Step == Renew || s.Step == Sweep
	switch {
	case p.Sweep && v.Swept == 0:
		p.Waiting = "the Secrets to be rewritten"
	case s.Step == Renew && v.Swept < PodsFollowWithin:
		p.Waiting = "the pods to read their new tokens, which takes a minute"
	default:
		steps := []Step{Trust, Sign, Renew, Drop, Sweep, Done}
		p.State.Step, p.Sweep = steps[slices.Index(steps, s.Step)+1], false
		if p.State.Step == Renew {
			p.State.Issuer = s.Token
		}
		if p.State.Step != Done {
			p.Waiting = "the next step"
		}
	}
	return p
}

func stillAwaited(s State, nodes []Node) (awaited wire.Awaited) {
	awaited = maps.Clone(s.Awaited)
	for _, n := range nodes {
		if n.Keys.Token == s.Token {
			delete(awaited, n.ID)
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	return awaited
}

func (s State) isThrough(n Node) bool {
	_, goal := s.Step.phases()
	return n.Silent == 0 && s.hasReached(n, goal) && n.Keys.Settled && (s.Step != Renew || n.Issuer == s.Token)
}

// hasReached is false of a newcomer that has only its card's token. That one is Alone for now, and goes back to the step's phase with the former tokens.
func (s State) hasReached(n Node, phase pki.Phase) bool {
	return n.Keys.Token == s.Token && n.Keys.Count >= s.Count && n.Keys.Phase >= phase
}

func (n Node) isOff() bool { return n.Silent >= wire.SilentAfter && !n.EtcdUp }

// moveMembers gives them their turns, the leader last and only once it has passed the lead on. It returns what it waits for.
func (p *Plan) moveMembers(v View) string {
	s := &p.State
	members := slices.DeleteFunc(slices.Clone(v.Nodes), func(n Node) bool { return !n.Member || n.isOff() })
	due := slices.DeleteFunc(slices.Clone(members), s.isThrough)
	if i := slices.IndexFunc(due, func(n Node) bool { return n.ID == s.Turn }); i >= 0 {
		return due[i].Name + " to restart its control plane"
	}
	if s.Turn = ""; len(due) == 0 {
		return ""
	}
	floor, goal := s.Step.phases()
	for _, n := range members {
		switch {
		case n.Silent >= wire.SilentAfter:
			return n.Name + ", whose etcd answers and whose daemon does not: reboot it or switch it off"
		case n.Silent > 0:
			return "the new leader to hear from every machine"
		case !s.hasReached(n, floor):
			return n.Name + " to take the new token"
		case !n.Keys.Settled || n.Busy:
			return n.Name + " to be ready"
		}
	}
	if floor == goal {
		return due[0].Name + " to get new certificates"
	}
	slices.SortStableFunc(due, func(a, b Node) int { return cluster.TrueFirst(a.ID != v.Leader, b.ID != v.Leader) })
	if i := slices.IndexFunc(members, func(n Node) bool { return n.CanLead && n.ID != v.Leader }); i >= 0 && due[0].ID == v.Leader {
		p.HandOver = members[i].ID
		return due[0].Name + " to pass the lead on"
	}
	s.Turn = due[0].ID
	return due[0].Name + " to restart its control plane"
}

func (s State) waitsForOthers(v View) string {
	var names []string
	for _, n := range v.Nodes {
		if !n.Member && !n.isOff() && !s.isThrough(n) && v.Age < Patience {
			names = append(names, n.Name)
		}
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return names[0] + " to follow"
	}
	return fmt.Sprint(len(names), " machines to follow")
}
