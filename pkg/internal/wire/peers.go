package wire

import (
	"net/netip"
	"slices"
	"time"
)

// PeerStatus is a report that was heard over TLS.
type PeerStatus struct {
	Report
	// Full is true if the node proved that it has the full token. Nothing that
	// another node says about the cluster counts.
	Full bool
	// LostAt is when it was last heard, and zero for as long as it answers.
	LostAt time.Time
}

// Live reports whether the node answers.
func (s PeerStatus) Live() bool { return s.LostAt.IsZero() }

// Surroundings is what a node has verified about others.
type Surroundings struct {
	// Statuses has those that answer first.
	Statuses []PeerStatus
	// Unanswered counts the addresses whose first call is still under way.
	Unanswered int
	// Foreign are the addresses that answer with another token.
	Foreign []netip.Addr
	// Narrowed is true while blank machines are left out. No cluster may be founded on such a view.
	Narrowed bool
}

// Trusted returns the sightings of nodes that answer and have the full token.
func (s Surroundings) Trusted() []PeerStatus {
	return slices.DeleteFunc(slices.Clone(s.Statuses), func(s PeerStatus) bool { return !s.Full || !s.Live() })
}

// Holder returns the machine that runs, or last ran, an etcd member.
func (s Surroundings) Holder(member Member) (PeerStatus, bool) {
	for _, seen := range s.Statuses {
		if seen.Full && !seen.Moved && seen.LocalMember.PeerName == member.PeerName {
			return seen, true
		}
	}
	return PeerStatus{}, false
}

// Successor returns another voter that is known to be able to serve.
func (s Surroundings) Successor(a Assignment) (Member, bool) {
	for _, voter := range a.Voters() {
		if holder, seen := s.Holder(voter); seen && holder.Live() && holder.CanServe(a) {
			return voter, true
		}
	}
	return Member{}, false
}

// Contact is how a node stands with the leader.
type Contact struct {
	// Leader is its address for as long as check-ins succeed.
	Leader netip.Addr
	// Admitted is true once a leader has accepted the node since the daemon started.
	Admitted bool
	// Removed is true once the leader has said that the operator removed the node.
	Removed bool
	// ClockOffset is how far the leader's clock is ahead. Small offsets are zero.
	ClockOffset time.Duration
}

// The rhythm of check-ins.
const (
	// CheckInHold is the longest that the leader holds an answer back, and so
	// the longest that a running node goes without checking in.
	CheckInHold = 3 * time.Second
	// SilentAfter is how long it takes for a node to count as switched off.
	SilentAfter = 10 * time.Second
)

// ReportHold is the longest that a node holds back a report that the caller has already.
const ReportHold = 500 * time.Millisecond

// MayAsk reports whether a node has a leader that answers for it. One whose disk has moved may be a copy, and must not speak as the original.
func (c Contact) MayAsk(self Report) bool {
	return c.Admitted && !c.Removed && c.Leader.IsValid() && !self.Moved
}
