package firewall

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

func TestAnUpgradedClusterIsOpenUntilASeedSaysWhomItTrusts(t *testing.T) {
	const stored = `{"controlPlanes": 3, "podCIDR": ["10.244.0.0/16"], "serviceCIDR": ["10.96.0.0/16"]}`
	var silent config.Config
	none, lan := config.Config{TrustedNetworks: []netip.Prefix{}}, config.Config{TrustedNetworks: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}
	for name, test := range map[string]struct {
		seeds []config.Config
		want  string
	}{
		"another edit":          {[]config.Config{{ControlPlanes: 5}}, "[0.0.0.0/0 ::/0]"},
		"an empty list":         {[]config.Config{none}, "[]"},
		"a network":             {[]config.Config{lan}, "[192.0.2.0/24]"},
		"the key is taken away": {[]config.Config{lan, silent}, "[]"},
	} {
		text := []byte(stored)
		var settings cluster.Settings
		for _, seed := range append(test.seeds, test.seeds[len(test.seeds)-1]) {
			settings = cluster.Settings{}
			if err := json.Unmarshal(text, &settings); err != nil {
				t.Fatal(err)
			}
			text, _ = json.Marshal(keys.Changed(settings, seed))
		}
		if got := fmt.Sprint(rulesFor(settings, objects{}, links{}, netip.Addr{}, nil).Trusted); got != test.want {
			t.Errorf("%s: it trusts %s, want %s", name, got, test.want)
		}
	}
}
