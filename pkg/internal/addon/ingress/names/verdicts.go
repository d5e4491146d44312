package names

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

// verdict is what came of asking for a name.
type verdict struct {
	// rival is zero if no other device has answered.
	rival netip.Addr
	at    time.Time
}

type verdicts map[string]verdict

// due returns the names that were never asked for, and so many more: those that are taken, and then by age.
func (v verdicts) due(wanted map[string]netip.Addr, again int) []string {
	all := slices.SortedFunc(maps.Keys(wanted), func(a, b string) int {
		return cmp.Or(cluster.TrueFirst(v[a].at.IsZero(), v[b].at.IsZero()), cluster.TrueFirst(v[a].rival.IsValid(), v[b].rival.IsValid()), v[a].at.Compare(v[b].at), cmp.Compare(a, b))
	})
	return all[:min(len(all), len(wanted)-len(v)+again)]
}

// split returns the free names by their address, and the others with their rivals.
func (v verdicts) split(wanted map[string]netip.Addr) (free map[netip.Addr][]string, taken map[string]netip.Addr) {
	free, taken = map[netip.Addr][]string{}, map[string]netip.Addr{}
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if rival := v[name].rival; rival.IsValid() {
			taken[name] = rival
		} else {
			free[wanted[name]] = append(free[wanted[name]], name)
		}
	}
	return free, taken
}

// rivalOf takes any address of ours for the answer of another proxy.
func rivalOf(answers []netip.Addr, wanted map[string]netip.Addr) (rival netip.Addr) {
	for _, address := range answers {
		if !slices.Contains(slices.Collect(maps.Values(wanted)), address) && (!rival.IsValid() || address.Less(rival)) {
			rival = address
		}
	}
	return rival
}
