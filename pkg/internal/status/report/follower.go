package report

import (
	"context"
	"net/netip"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Wake takes all that a node knows as it starts, in one step.
func (a *Assembler) Wake(machine Machine, link network.Link, slots cluster.Slots, memory datadir.Memory) {
	a.update(func(f *facts) {
		*f = facts{machine: machine, link: link, slots: slots, founding: memory.Founding, assignment: memory.Membership.Assignment, moved: memory.Moved, config: f.config}
	})
}

// Follower carries the facts that have cells of their own into the report, and the report into the node's gossip.
type Follower struct {
	Assembler    *Assembler
	Board        *health.Board
	Link         watch.View[network.Link]
	ReadyServers watch.View[[]netip.AddrPort]
	// Standing is the result.
	Standing *watch.Value[discovery.Standing]
}

// Run copies until ctx ends.
func (r *Follower) Run(ctx context.Context) error {
	for {
		conditions, conditionsChanged := r.Board.Watch()
		link, linkChanged := r.Link.Watch()
		servers, serversChanged := r.ReadyServers.Watch()
		r.Assembler.update(func(f *facts) { f.conditions, f.link, f.readyServers = conditions, link, servers })
		self, selfChanged := r.Assembler.Report().Watch()
		r.Standing.Set(standingOf(self))
		if !watch.Wait(ctx, time.Minute, conditionsChanged, linkChanged, serversChanged, selfChanged) {
			return nil
		}
	}
}

func standingOf(self wire.Report) discovery.Standing {
	switch {
	case self.LocalMember.PeerName != "":
		return discovery.Voter
	case self.ClusterID != "":
		return discovery.Member
	default:
		return discovery.Blank
	}
}
