package controlplane

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// The controller manager and the scheduler each run on one voter, since a copy that waits for the lease only takes memory.
// The lease stays the lock. They stay where they are through elections, because each start costs a small machine dearly.

const (
	// stepInAfter is how long a follower leaves a lease that nobody holds to the leader, whose copy may be failing.
	stepInAfter = 30 * time.Second
	// missedRenewal is longer than a holder waits between two.
	missedRenewal = 15 * time.Second
)

type holder int

const (
	nobody holder = iota
	thisNode
	anotherNode
	// goneNode answers neither by its daemon nor by its API server, which is the only one that its controllers use.
	goneNode
	// noMember has left etcd or been renamed, unless its hostname is not its name.
	noMember
)

// leaseView is what a voter knows of one controller.
type leaseView struct {
	holder holder
	// unrenewed is for how long this node has seen the lease as it is.
	unrenewed, duration time.Duration
	runs, leads         bool
	// replaced is true if the copy that took the lease has ended, or is about to for new flags. The next is a stranger to the lease.
	replaced bool
	// held is true if this node had the lease at the last look, and resting while it leaves it to the others.
	held, resting bool
	// onTrial is true while a new release or flag has to show that it starts.
	onTrial bool
}

type placement int

const (
	stayOff placement = iota
	run
	// takeOver frees the lease and starts a new copy, which would otherwise watch it for a whole duration first.
	takeOver
	// yield frees it and starts none.
	yield
)

func place(v leaseView) placement {
	expiredFor := v.unrenewed - v.duration
	abandoned := v.holder == goneNode || v.holder == noMember && v.unrenewed > missedRenewal || expiredFor > 0
	switch {
	case v.holder == thisNode && v.resting:
		return yield
	case v.holder == thisNode && (!v.runs || v.replaced):
		return takeOver
	case v.holder == thisNode:
		return run
	// A copy that has lost its lease works on until its own deadline.
	case v.resting || v.held && v.holder != nobody:
		return stayOff
	case v.holder == nobody && (v.runs || v.leads || v.unrenewed > stepInAfter):
		return run
	case v.holder != nobody && (v.leads && abandoned || expiredFor > stepInAfter):
		return takeOver
	case v.onTrial:
		return run
	}
	return stayOff
}

func holderOf(lease kube.ControllerLease, hostname string, assignment wire.Assignment, around wire.Surroundings, ready []netip.AddrPort) holder {
	i := slices.IndexFunc(assignment.Members, func(m wire.Member) bool { return m.Name == lease.Host })
	switch {
	case lease.Host == "":
		return nobody
	case lease.Host == hostname:
		return thisNode
	case len(assignment.Members) == 1:
		return goneNode
	case i < 0:
		return noMember
	}
	daemon, seen := around.Holder(assignment.Members[i])
	if seen && daemon.Live() || !seen && around.Unanswered > 0 || slices.Contains(ready, netip.AddrPortFrom(assignment.Members[i].Address, cluster.APIServerPort)) {
		return anotherNode
	}
	return goneNode
}
