package worker

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestTheBalancerGetsTheVotersInTheSeedsOrder(t *testing.T) {
	ip := netip.MustParseAddr
	v := view{assignment: wire.Assignment{Members: []wire.Member{
		{Node: "self", Name: "b", Address: ip("192.0.2.1")},
		{Node: "last", Name: "c", Address: ip("192.0.2.2")},
		{Node: "first", Name: "a", Address: ip("192.0.2.4")},
		{Node: "learner", Address: ip("192.0.2.3"), Learner: true},
		{Node: "unplaced"},
	}}}
	v.self.ID, v.link.Address, v.lastLeader = "self", netip.MustParsePrefix("192.0.2.9/24"), ip("203.0.113.1")
	expect := func(seed config.Config, want string) {
		t.Helper()
		if target := balancerTarget(v, seed, []byte("ca")); fmt.Sprint(target.Preferred, target.Servers, target.InOrder) != want {
			t.Errorf("got %v, want %s", target, want)
		}
	}
	expect(config.Config{}, "192.0.2.9:6443 [192.0.2.4:6443 192.0.2.2:6443] false")
	expect(config.Config{APIBalancer: config.BalanceRoundRobin}, "invalid AddrPort [192.0.2.4:6443 192.0.2.9:6443 192.0.2.2:6443] false")
	expect(config.Config{APIBalancer: config.BalancePriority, Peers: []string{"192.0.2.2"}}, "invalid AddrPort [192.0.2.2:6443 192.0.2.4:6443 192.0.2.9:6443] true")
	v.self.ID, v.self.Fitness.Role = "far", cluster.RoleEdge
	expect(config.Config{}, "invalid AddrPort [192.0.2.4:6443 192.0.2.1:6443 192.0.2.2:6443 203.0.113.1:6443] false")
	if target := balancerTarget(v, config.Config{}, nil); len(target.Servers) > 0 {
		t.Errorf("with no CA to check servers by, got %+v", target)
	}
}
