package vipholder

import (
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/net/vip"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// firstCheckTakes is how long a daemon that has just started may need to find its API server ready.
const firstCheckTakes = time.Second

type holdView struct {
	// started is since when the node has not heard at all from the leader.
	now, started time.Time
	etcd         datastore.Status
	self         wire.Report
	assignment   wire.Assignment
	around       wire.Surroundings
	// daemonAge is how long this daemon has run.
	daemonAge time.Duration
}

type holdAction int

const (
	standBy holdAction = iota
	hold
	// cannotHold is a leader that is off the VIP's LAN, with nobody better.
	cannotHold
	// handOver passes leadership to the step's member.
	handOver
	// takeOver asks the etcd of the step's member, who leads, for the leadership.
	takeOver
)

type holdStep struct {
	action holdAction
	member wire.Member
}

// planHold decides what a node does about the VIP and the leadership.
func planHold(v holdView) holdStep {
	if !v.etcd.Leads() {
		if leader, silent := silentLeader(v); silent && v.self.Votes(v.assignment) && isHeir(v, leader) {
			return holdStep{takeOver, leader}
		}
		return holdStep{}
	}
	// The API server outlives a restart of the daemon, which is no reason for an election.
	v.self.APIReady = v.self.APIReady || v.daemonAge < firstCheckTakes
	// With no VIP too, since the leader's add-ons need its API server.
	if to, found := v.around.Successor(v.assignment); found && !v.self.CanServe(v.assignment) {
		return holdStep{handOver, to}
	}
	if !v.assignment.Settings.VIP.IsValid() {
		return holdStep{}
	}
	if !v.self.OnVIPLAN {
		return holdStep{action: cannotHold}
	}
	// With no API server ready anywhere, the VIP still leads to a node that says why.
	return holdStep{action: hold}
}

// silentLeader returns the leader if its daemon has been silent for so long that
// its VIP has lapsed. etcd outlives a frozen daemon, and would lead for ever.
func silentLeader(v holdView) (wire.Member, bool) {
	leader, unseen := unseenLeader(v)
	if unseen {
		return leader, v.now.Sub(v.started) > wire.SilentAfter
	}
	holder, seen := v.around.Holder(leader)
	leader.Address = holder.Address
	return leader, leader.ID != 0 && seen && !holder.Live() && v.now.Sub(holder.LostAt) >= vip.Lifetime
}

// unseenLeader returns the member that leads, and whether the node has not heard from it.
func unseenLeader(v holdView) (wire.Member, bool) {
	leader := leaderOf(v)
	_, seen := v.around.Holder(leader)
	return leader, leader.ID != 0 && !seen
}

// leaderOf returns the zero Member if none is known to lead.
func leaderOf(v holdView) wire.Member {
	if i := slices.IndexFunc(v.assignment.Members, func(m wire.Member) bool { return m.ID == v.etcd.Leader }); i >= 0 {
		return v.assignment.Members[i]
	}
	return wire.Member{}
}

// isInherited reports whether another voter has held the VIP until a moment ago.
func isInherited(v holdView) bool {
	return slices.ContainsFunc(v.around.Statuses, func(s wire.PeerStatus) bool {
		return s.Full && s.ClusterID == v.self.ClusterID && s.HoldsVIP && (s.Live() || v.now.Sub(s.LostAt) < wire.SilentAfter)
	})
}

// isHeir reports whether this node is the one to ask, so that two do not undo
// each other: the first that can serve, or anyone if none can.
func isHeir(v holdView, leader wire.Member) bool {
	for _, voter := range v.assignment.Voters() {
		holder, seen := v.around.Holder(voter)
		switch {
		case voter.Node == v.self.ID && v.self.CanServe(v.assignment):
			return true
		case voter.ID != leader.ID && seen && holder.Live() && holder.CanServe(v.assignment):
			return false
		}
	}
	return true
}
