//go:build linux

package lan

import (
	"net/netip"
	"testing"
)

func TestNextAddressCountsOnAndWraps(t *testing.T) {
	site := Sites[0]
	for want, taken := range map[int][]netip.Addr{
		firstMachine:     {Sites[1].host(50)},
		21:               {site.host(20), site.host(12)},
		firstMachine + 1: {site.host(lastMachine), site.host(firstMachine)},
	} {
		if got, ok := site.NextAddress(taken); !ok || got != site.host(want) {
			t.Errorf("after %v: got %s, want %s", taken, got, site.host(want))
		}
	}
	var all []netip.Addr
	for number := firstMachine; number <= lastMachine; number++ {
		all = append(all, site.host(number))
	}
	if got, ok := site.NextAddress(all); ok {
		t.Errorf("a full site gave %s", got)
	}
}
