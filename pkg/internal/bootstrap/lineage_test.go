package bootstrap

import (
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

func TestNodesFollowOnlyForwardInTime(t *testing.T) {
	later := func(s *peer.Sighting) { s.Lineage.Generation = 4 }
	restored := func(s *peer.Sighting) { s.Lineage.Epoch = 9 }
	replacingTwo := func(s *peer.Sighting) { s.Lineage.Replaces = []string{"two"} }
	reborn := func(s *peer.Sighting) { s.Seat.Rebirth.Epoch = 9 }
	itself := netip.MustParseAddr("127.0.0.1")
	for name, test := range map[string]struct {
		self   peer.Sighting
		around peer.Surroundings
		want   netip.Addr
	}{
		"a stale disk leads":                {machine("a", later), seeing(machine("b", leads, holdsVIP)), netip.Addr{}},
		"the stale disk sees the real one":  {machine("a", leads), seeing(machine("b", leads, later)), ip("b")},
		"an old quorum sees the restored":   {machine("a", leads, later), seeing(machine("b", leads, restored)), ip("b")},
		"the restored sees an old quorum":   {machine("a", leads, restored), seeing(machine("b", leads, later, holdsVIP)), itself},
		"a blank node sees both":            {machine("a", blank), seeing(machine("b", leads, restored), machine("c", leads, holdsVIP)), ip("b")},
		"an empty cluster was replaced":     {machine("a", otherCluster, leads), seeing(machine("b", leads, restored, replacingTwo)), ip("b")},
		"another cluster was restored":      {machine("a", otherCluster, leads), seeing(machine("b", leads, restored)), itself},
		"a worker token claims a restore":   {machine("a", leads), seeing(machine("b", leads, restored, workerToken)), itself},
		"just rebuilt, the old leader near": {machine("a", reborn), seeing(machine("b", leads)), netip.Addr{}},
	} {
		if got := findLeader(test.self.Report, test.around, netip.Addr{}); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
