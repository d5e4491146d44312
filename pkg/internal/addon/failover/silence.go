package failover

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// knockPeriod is how often a silent machine is tried, and for how long.
	knockPeriod = time.Second
	// unrouteAfter counts from the first knock that went unanswered.
	unrouteAfter = 4 * time.Second
	// moveAfter counts from the first sighting. A kubelet renews its Lease every 10 s, so by then one that reaches any API server has shown it.
	moveAfter = 13 * time.Second
	// together is how close in time two machines vanish for the same cause.
	together = 30 * time.Second
)

// stage is how much has been done about a silence.
type stage int

const (
	watched stage = iota
	// unrouted is a machine to which no Service sends.
	unrouted
	// settled is one whose pods have been moved, or left to Kubernetes. It lasts until the machine checks in.
	settled
)

// silence is a machine that neither checks in nor answers.
type silence struct {
	// heard is its last check-in, and since the first knock that it has not answered.
	heard, since time.Time
	stage        stage
	// lease is the version of its kubelet's Lease when that was first sighted.
	lease   string
	sighted time.Time
	// recent is true if it had only just vanished at that time.
	recent bool
}

// sighting is what Kubernetes holds about a machine.
type sighting struct {
	lease string
	// fresh is true if its Node is Ready, or was until a leader said otherwise moments ago. The next leader then goes on from there.
	fresh bool
}

// after takes in a sighting. wasUp says that the machine has run since the cluster last came back.
func (s silence) after(seen sighting, wasUp bool, now time.Time) silence {
	switch {
	case s.sighted.IsZero():
		if s.lease, s.sighted, s.recent = seen.lease, now, wasUp && seen.fresh; !s.recent {
			s.stage = settled
		}
	case s.lease != seen.lease:
		s.stage, s.recent = settled, false // Only its way to the leader is cut.
	}
	return s
}

// step is what is to be done about a silence.
type step int

const (
	wait step = iota
	unroute
	move
	// leave hands the machine's pods to Kubernetes.
	leave
)

// next returns the step that is due. all includes s, and answering counts the other machines.
func next(s silence, all []silence, answering int, now time.Time) step {
	vanished := 0
	for _, other := range all {
		if other.recent && other.since.Sub(s.since).Abs() <= together {
			vanished++
		}
	}
	switch lasted := now.Sub(s.since); {
	case s.stage == settled || lasted < unrouteAfter:
		return wait
	case vanished > 1 && vanished >= answering:
		return leave // A switch or a fuse is the likely cause, and the rest could not take so many pods.
	case lasted > kube.DefaultToleration*time.Second:
		return leave // A step keeps failing, and Kubernetes has caught up.
	case s.stage == watched:
		return unroute
	case now.Sub(s.sighted) >= moveAfter:
		return move
	}
	return wait
}
