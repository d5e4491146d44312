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

// stepInAfter is how long a follower leaves a lease that nobody holds to the leader, whose copy may be failing.
const stepInAfter = 30 * time.Second

type holder int

const (
	nobody holder = iota
	thisNode
	anotherNode
	// goneNode answers neither by its daemon nor by its API server, which is the only one that its controllers use.
	goneNode
)

// leaseView is what a voter knows of one controller.
type leaseView struct {
	holder holder
	// unrenewed is for how long this node has seen the lease as it is.
	unrenewed, duration time.Duration
	runs, leads         bool
	// onTrial is true while a new release or flag has to show that it starts.
	onTrial bool
}

type placement int

const (
	stayOff placement = iota
	run
	// takeOver frees the lease and starts a new copy, which would otherwise watch it for a whole duration first.
	takeOver
)

func place(v leaseView) placement {
	expiredFor := v.unrenewed - v.duration
	switch {
	// A copy that has restarted is a stranger to its own lease.
	case v.holder == thisNode && (!v.runs || v.unrenewed > v.duration/2):
		return takeOver
	case v.holder == thisNode:
		return run
	case v.holder == nobody && (v.runs || v.leads || v.unrenewed > stepInAfter):
		return run
	case v.holder != nobody && (v.leads && (v.holder == goneNode || expiredFor > 0) || expiredFor > stepInAfter):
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
		return anotherNode
	}
	daemon, seen := around.Holder(assignment.Members[i])
	if seen && daemon.Live() || slices.Contains(ready, netip.AddrPortFrom(assignment.Members[i].Address, cluster.APIServerPort)) {
		return anotherNode
	}
	return goneNode
}
