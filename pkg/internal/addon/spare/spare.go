// Package spare warns when a cluster that had a machine to replace a voter with no longer has one.
package spare

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// settleTime lets the nodes check in with a new leader, and a machine that is back show that it stays.
const settleTime = 30 * time.Second

// count is of the registered machines that may vote.
type count struct {
	// places is how many of them should.
	places, fit int
	// lost are the names of the others.
	lost []string
}

// countMachines takes one that was told to go down for fit, since that is no news to whoever told it.
func countMachines(r datastore.Registry, nodes []wire.PeerStatus) (c count) {
	// In a shutdown of all, a machine's order ends once it is off.
	halting := slices.ContainsFunc(r.Cluster.Queue, func(op nodeop.Op) bool { return op.Kind == nodeop.Halt && op.Stage != nodeop.Failed })
	for _, node := range nodes {
		switch record, _ := r.Node(node.ID); {
		case !node.Full || !node.Fitness.Role.MayVote() || record.Vacant || record.Leaving != nil:
		case halting || r.Cluster.SentDown(node.ID) || node.Live() && !node.Moved && !node.Has(health.DiskFull):
			c.fit++
		default:
			c.lost = append(c.lost, node.Name)
		}
	}
	if c.places = min(r.Cluster.Settings.ControlPlanes, c.fit+len(c.lost)); c.places%2 == 0 {
		c.places = max(c.places-1, 1)
	}
	return c
}

// spares is 0 beside a sole voter, since that takes the quorum with it.
func (c count) spares() int {
	if c.places == 1 {
		return 0
	}
	return max(0, c.fit-c.places)
}

func (c count) condition() health.Condition {
	if registered := (count{places: c.places, fit: c.fit + len(c.lost)}); c.spares() > 0 || registered.spares() == 0 {
		return health.Condition{}
	}
	lost := health.Printable(strings.Join(c.lost, ", "))
	return health.Condition{
		Code:   health.NoSpare,
		Cause:  fmt.Sprintf("without %s, no machine is left to replace the next voter that fails", lost),
		Remedy: fmt.Sprintf("Power on or repair %s, or add a machine. To do without a spare, run `nodeinit node remove %s`.", lost, health.Printable(c.lost[0])),
	}
}

// warning holds a condition for settleTime after it was last true, so that a machine in a boot loop is one warning.
type warning struct {
	health.Condition
	trueAt time.Time
}

func (w warning) after(now time.Time, c count) warning {
	if condition := c.condition(); condition.Code != "" {
		return warning{condition, now}
	}
	if now.Sub(w.trueAt) < settleTime {
		return w
	}
	return warning{}
}
