package apiendpoints

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
)

func TestAServerThatGoesDownIsLeftOutUnlessItIsTheLast(t *testing.T) {
	nine, ten := netip.MustParseAddrPort("10.0.0.9:6443"), netip.MustParseAddrPort("10.0.0.10:6443")
	registry := datastore.Registry{Nodes: []datastore.NodeRecord{{ID: "a", Address: nine.Addr()}, {ID: "b", Address: ten.Addr()}}}
	for _, c := range []struct {
		stage nodeop.Stage
		ready []netip.AddrPort
		want  string
	}{
		{nodeop.Draining, []netip.AddrPort{nine, ten}, "[10.0.0.10 10.0.0.9]"},
		{nodeop.Down, []netip.AddrPort{nine, ten}, "[10.0.0.10]"},
		{nodeop.Down, []netip.AddrPort{nine}, "[10.0.0.9]"},
		{nodeop.Down, nil, "[]"},
	} {
		registry.Cluster.Queue = nodeop.Queue{{ID: 1, Node: "a", Kind: nodeop.Reboot, Stage: c.stage}}
		if got := fmt.Sprint(choose(c.ready, registry)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
