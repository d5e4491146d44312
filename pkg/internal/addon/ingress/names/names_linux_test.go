package names

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/net/netnstest"
)

func TestANameIsAnsweredUnlessAnotherHasIt(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		own, ours, theirs := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.60"), netip.MustParseAddr("192.0.2.9")
		netnstest.NewLAN(t).Plug(netnstest.Here(t), "eth0", own.String()+"/24")
		link, err := net.InterfaceByName("eth0")
		netnstest.Must(t, err)
		// Another proxy of ours answers for photos too.
		netnstest.Must(t, respond(map[netip.Addr]responder{}, *link, map[netip.Addr][]string{theirs: {"nas.local"}, ours: {"photos.local"}}))

		var wanted, taken watch.Value[map[string]netip.Addr]
		go func() { _ = (&Announcer{Wanted: &wanted, Taken: &taken}).Run(t.Context(), *link, own) }()
		expect := func(want string, names ...string) {
			all := map[string]netip.Addr{}
			for _, name := range names {
				all[name] = ours
			}
			wanted.Set(all)
			netnstest.Eventually(t, func() error {
				answers, err := ask(t.Context(), own, []string{"nas.local", "new.local"})
				last := map[string]netip.Addr{}
				for name, addresses := range answers {
					if last[name] = addresses[0]; len(addresses) != tries {
						return fmt.Errorf("%s has the answers %v", name, addresses)
					}
				}
				if got := fmt.Sprint(last, taken.Get(), err); got != want {
					return fmt.Errorf("got %s, want %s", got, want)
				}
				return nil
			})
		}
		expect("map[nas.local:192.0.2.9 new.local:192.0.2.60] map[nas.local:192.0.2.9] <nil>", "nas.local", "photos.local", "new.local")
		expect("map[nas.local:192.0.2.9] map[] <nil>", "photos.local")
	})
}

func TestNewNamesAreAskedForAtOnceAndOthersInTurn(t *testing.T) {
	address := netip.MustParseAddr("192.0.2.60")
	known := verdicts{"old": {at: time.Unix(1, 0)}, "recent": {at: time.Unix(2, 0)}, "taken": {address.Next(), time.Unix(3, 0)}}
	wanted := map[string]netip.Addr{"old": address, "recent": address, "taken": address, "new": address}
	for again, want := range map[int]string{0: "[new]", 2: "[new taken old]", 9: "[new taken old recent]"} {
		if got := fmt.Sprint(known.due(wanted, again)); got != want {
			t.Errorf("with %d more: %s", again, got)
		}
	}
}
