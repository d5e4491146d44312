package worker

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/apiproxy"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// balancerTarget lists the voters that the seed has under peers first, in its order, and then the others by name.
func balancerTarget(v view, seed config.Config, ca []byte) apiproxy.Target {
	if len(ca) == 0 {
		return apiproxy.Target{}
	}
	voters := v.assignment.Voters()
	place := func(voter wire.Member) int {
		return slices.IndexFunc(append(slices.Clone(seed.Peers), voter.Name), func(host string) bool { return host == voter.Name || host == voter.Address.String() })
	}
	slices.SortFunc(voters, func(a, b wire.Member) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), cmp.Compare(a.Name, b.Name))
	})

	target := apiproxy.Target{CA: ca, InOrder: seed.APIBalancer == config.BalancePriority}
	for _, voter := range voters {
		if voter.Node == v.self.ID {
			voter.Address = v.link.Address.Addr()
		}
		server := netip.AddrPortFrom(voter.Address, cluster.APIServerPort)
		if voter.Node == v.self.ID && seed.APIBalancer == "" {
			target.Preferred = server
		} else if server.IsValid() {
			target.Servers = append(target.Servers, server)
		}
	}
	// A forwarded port may be an edge node's only way. It leads to an API server sooner than the node finds a new leader.
	if v.self.IsEdge() && v.lastLeader.IsValid() {
		target.Servers = append(target.Servers, netip.AddrPortFrom(v.lastLeader, cluster.APIServerPort))
	}
	return target
}
