package cluster

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestRangesKeepClearOfTheLAN(t *testing.T) {
	for name, test := range map[string]struct {
		seed          Settings
		lan           string
		want, refusal string
	}{
		"a home LAN":        {lan: "192.168.1.7/24", want: "[10.244.0.0/16] [10.96.0.0/16]"},
		"in the pod range":  {lan: "10.244.3.7/24", want: "[172.28.0.0/16] [10.96.0.0/16]"},
		"all of 10/8":       {lan: "10.0.0.7/8", want: "[172.28.0.0/16] [172.29.0.0/16]"},
		"the VIP":           {seed: Settings{VIP: netip.MustParseAddr("10.96.0.9")}, lan: "192.168.1.7/24", want: "[10.244.0.0/16] [172.29.0.0/16]"},
		"the other's range": {seed: Settings{PodCIDR: prefixes("10.96.0.0/12")}, lan: "192.168.1.7/24", want: "[10.96.0.0/12] [172.29.0.0/16]"},
		"an explicit range does not move": {
			seed: Settings{ServiceCIDR: prefixes("192.168.0.0/16")}, lan: "192.168.1.7/24", want: "[10.244.0.0/16] [192.168.0.0/16]",
			refusal: "serviceCIDR 192.168.0.0/16 overlaps this machine's network 192.168.1.0/24",
		},
	} {
		settings := test.seed.WithDefaultRanges(prefixes(test.lan))
		refusal := ""
		if err := settings.CheckRanges(prefixes(test.lan)); err != nil {
			refusal = err.Error()
		}
		if got := fmt.Sprint(settings.PodCIDR, settings.ServiceCIDR); got != test.want || refusal != test.refusal {
			t.Errorf("%s: got %s %q, want %s %q", name, got, refusal, test.want, test.refusal)
		}
	}
}

func TestOnlyOtherRangesThanTheClustersAreAChange(t *testing.T) {
	dual := Settings{PodCIDR: prefixes("10.1.0.0/16", "fd00::/56"), ServiceCIDR: prefixes("10.2.0.0/16", "fd01::/112")}
	for _, c := range []struct {
		pods, services []netip.Prefix
		want           string
	}{
		{nil, nil, ""},
		{dual.PodCIDR, dual.ServiceCIDR, ""},
		{dual.PodCIDR[1:], dual.ServiceCIDR[1:], ""},
		{dual.PodCIDR[:1], nil, "podCIDR"},
		{nil, prefixes("10.3.0.0/16", "fd01::/112"), "serviceCIDR"},
	} {
		if got, _ := dual.ChangedRange(c.pods, c.services); got != c.want {
			t.Errorf("%v and %v: got %q, want %q", c.pods, c.services, got, c.want)
		}
	}
}

func TestServiceAddresses(t *testing.T) {
	s := Settings{ServiceCIDR: prefixes("172.29.0.0/16")}
	if got := fmt.Sprint(s.APIServiceAddress(), s.DNSAddress()); got != "172.29.0.1 172.29.0.10" {
		t.Errorf("got %s", got)
	}
}

func TestHardwareMatches(t *testing.T) {
	board := Hardware{MACs: []string{"a", "b"}, Serial: "s"}
	for name, test := range map[string]struct {
		a, b Hardware
		want bool
	}{
		"an adapter was unplugged": {board, Hardware{MACs: []string{"b"}}, true},
		"a cloned VM":              {board, Hardware{MACs: []string{"c"}, Serial: "s"}, false},
		"only a serial to go by":   {board, Hardware{Serial: "s"}, true},
		"nothing to go by":         {Hardware{}, Hardware{}, false},
	} {
		if test.a.Matches(test.b) != test.want || test.b.Matches(test.a) != test.want {
			t.Errorf("%s: want %t both ways", name, test.want)
		}
	}
}

func TestBetterVotersSortFirst(t *testing.T) {
	want := []Fitness{
		{Role: RoleControlPlane, FsyncClass: 3},
		{Role: RoleAuto, Bits64: true},
		{Role: RoleAuto, Bits64: true, FsyncClass: 1, MemoryClass: 4},
		{Role: RoleAuto, Bits64: true, FsyncClass: 1, MemoryClass: 3, Wired: true},
		{Role: RoleAuto, Bits64: true, FsyncClass: 1, MemoryClass: 3},
		{Role: RoleAuto, MemoryClass: 9},
		{Role: RoleWorker, Bits64: true, MemoryClass: 9},
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	if slices.SortStableFunc(got, CompareFitness); !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestOnlyASlowMachineWaitsLonger(t *testing.T) {
	for verification, want := range map[time.Duration]time.Duration{0: 2, 3 * time.Millisecond: 2, 7 * time.Millisecond: 6, time.Minute: 10} {
		if got := SlownessOf(verification).Stretch(2); got != want {
			t.Errorf("%s: got %d, want %d", verification, got, want)
		}
	}
	if got := Slowness(0).Stretch(2); got != 2 {
		t.Errorf("unmeasured: got %d", got)
	}
}
