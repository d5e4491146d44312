package worker

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

func TestBalancerGetsTheVotersAndPrefersThisNode(t *testing.T) {
	ip := netip.MustParseAddr
	assignment := peer.Assignment{Members: []peer.Member{
		{Node: "self", Address: ip("192.0.2.1")},
		{Node: "voter", Address: ip("192.0.2.2")},
		{Node: "learner", Address: ip("192.0.2.3"), Learner: true},
		{Node: "unplaced"},
	}}
	target := balancerTarget("self", ip("192.0.2.9"), assignment, []byte("ca"))
	if got := fmt.Sprint(target.Preferred, target.Servers); got != "192.0.2.9:6443 [192.0.2.2:6443]" {
		t.Errorf("got %s", got)
	}
	if target := balancerTarget("self", ip("192.0.2.9"), assignment, nil); target.Preferred.IsValid() || len(target.Servers) > 0 {
		t.Errorf("with no CA to check servers by, got %+v", target)
	}
}
