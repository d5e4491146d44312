package discovery

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/net/netnstest"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestNodesAreFoundAndForgotten(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		lan := netnstest.NewLAN(t)
		a := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		b := boot(t, lan, "192.0.2.2/24", seed{Name: "b", Worker: true})
		a.sees(b)
		b.sees(a)
		a.become(Voter)
		b.sees(a)

		started := time.Now()
		c := boot(t, lan, "192.0.2.3/24", seed{Name: "c"})
		c.sees(a, b)
		t.Logf("a newcomer saw both others %s after it was plugged in", time.Since(started))
		a.sees(b, c)
		time.Sleep(3 * sizingUp) // It is in gossip by then, which is the slower to forget.
		netnstest.Must(t, c.process.Kill())
		started = time.Now()
		a.sees(b)
		b.sees(a)
		t.Logf("a dead node was forgotten after %s", time.Since(started))
	})
}

func TestNodeIsFollowedToANewAddress(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		lan := netnstest.NewLAN(t)
		a := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		b := boot(t, lan, "192.0.2.2/24", seed{Name: "b"})
		a.sees(b)
		b.sees(a)
		b.RemoveAddress("eth0", "192.0.2.2/24")
		b.AddAddress("eth0", "192.0.2.9/24")
		b.hint.Address = at(9)
		a.await("the new address", func(v view) bool { return slices.Contains(v.Hints, b.hint) })
		b.sees(a)
		a.sees(b)
	})
}

func TestCopiedDiskShowsAtTwoAddresses(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		lan := netnstest.NewLAN(t)
		original := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		copied := boot(t, lan, "192.0.2.2/24", seed{Name: "a"})
		b := boot(t, lan, "192.0.2.3/24", seed{Name: "b"})
		b.sees(original, copied)
		original.sees(copied, b)
	})
}

func TestOtherTokensAreNamedAndOtherClustersIgnored(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		lan := netnstest.NewLAN(t)
		a := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		contacts := []netip.Addr{at(1)}
		work := boot(t, lan, "192.0.2.2/24", seed{Name: "b", Cluster: "work", Contacts: contacts})
		work.sees(boot(t, lan, "192.0.2.3/24", seed{Name: "c", Cluster: "work"}))
		typo := boot(t, lan, "192.0.2.4/24", seed{Name: "d", Token: 1, Contacts: contacts})
		for n, stranger := range map[*node]netip.Addr{a: at(4), typo: at(1)} {
			n.await("one stranger and no hint", func(v view) bool {
				return slices.Equal(v.Strangers, []netip.Addr{stranger}) && len(v.Hints) == 0
			})
		}
	})
}

func TestBroadcastIsEnough(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		here, lan := netnstest.Here(t), netnstest.NewLAN(t)
		lan.Plug(here, "eth0", "192.0.2.9/24")
		// This socket joins no group, so it is deaf to multicast.
		conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: cluster.BeaconPort})
		netnstest.Must(t, err)
		netnstest.Must(t, conn.SetDeadline(time.Now().Add(netnstest.Patience)))
		a := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		codec, err := beacon.NewCodec("home", seed{}.key())
		netnstest.Must(t, err)
		buffer := make([]byte, beacon.MaxSize)
		n, err := conn.Read(buffer)
		netnstest.Must(t, err)
		if b, err := codec.Decode(buffer[:n]); err != nil || b.ID != a.hint.ID {
			t.Errorf("got %+v, %v", b, err)
		}
	})
}

func TestMulticastIsEnough(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		// A /31 has no broadcast address.
		lan := netnstest.NewLAN(t)
		a := boot(t, lan, "192.0.2.2/31", seed{Name: "a"})
		a.sees(boot(t, lan, "192.0.2.3/31", seed{Name: "b"}))
	})
}

func TestGossipSpansRoutersThroughAFloatingContact(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		router := netnstest.NewMachine(t)
		netnstest.Must(t, router.Do(func() error { // The setting belongs to the router's namespace.
			return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
		}))
		var nodes []*node
		for i, name := range []string{"a", "b", "c"} {
			lan, machine, address := netnstest.NewLAN(t), netnstest.NewMachine(t), fmt.Sprintf("10.0.%d.5/24", i)
			lan.Plug(router, "to-"+name, fmt.Sprintf("10.0.%d.1/24", i))
			lan.Plug(machine, "eth0", address)
			machine.AddRoute("0.0.0.0/0", fmt.Sprintf("10.0.%d.1", i))
			nodes = append(nodes, start(t, machine, address, seed{
				Name: name, Worker: name == "c", Contacts: []netip.Addr{netip.MustParseAddr("10.0.0.50")},
			}))
		}
		a, b, c := nodes[0], nodes[1], nodes[2]
		a.AddAddress("eth0", "10.0.0.50/32")
		// No beacon passes between b and c.
		b.sees(a, c)
		c.become(Member)
		b.sees(a, c)
	})
}

func TestOperatorFindsNodesWithoutADefaultRoute(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		listen := func(name string, token byte) ([]netip.Addr, error) {
			return beacon.Listen(t.Context(), name, seed{Token: token}.key())
		}
		if _, err := listen("home", 0); err == nil {
			t.Error("no error on a machine without a network")
		}
		laptop, lan := netnstest.Here(t), netnstest.NewLAN(t)
		netnstest.NewLAN(t).Plug(laptop, "eth0", "198.51.100.9/24")
		lan.Plug(laptop, "eth1", "192.0.2.9/24")
		a := boot(t, lan, "192.0.2.1/24", seed{Name: "a"})
		b := boot(t, lan, "192.0.2.2/24", seed{Name: "b", Standing: Voter})
		a.sees(b)
		b.sees(a)

		netnstest.Eventually(t, func() error {
			if found, err := listen("home", 0); !slices.Equal(found, []netip.Addr{at(2), at(1)}) {
				return errors.Join(fmt.Errorf("found %v", found), err)
			}
			return nil
		})
		if found, err := listen("home", 1); !errors.Is(err, beacon.ErrWrongKey) {
			t.Errorf("with another token: %v, %v", found, err)
		}
		if found, err := listen("work", 0); len(found) != 0 || err != nil {
			t.Errorf("for another cluster: %v, %v", found, err)
		}
		if v := a.view.Get(); len(v.Hints) != 1 || len(v.Strangers) != 0 {
			t.Errorf("the operator's questions left a trace: %+v", v)
		}
	})
}

func TestTakenPortIsAConditionAndRunEndsCleanly(t *testing.T) {
	netnstest.Isolated(t, func(t *testing.T) {
		here := netnstest.Here(t)
		netnstest.NewLAN(t).Plug(here, "eth0", "192.0.2.1/24")
		var board health.Board
		service := &Service{
			Cluster: "home", Keys: [][]byte{seed{}.key()}, ID: seed{Name: "a"}.id(), Assignment: new(watch.Value[wire.Assignment]),
			Link: new(watch.Value[network.Link]), Standing: new(watch.Value[Standing]),
			Hints: new(watch.Value[[]Hint]), Strangers: new(watch.Value[[]netip.Addr]), Health: board.Reporter(),
		}
		watchtest.Cell(service.Link).Set(network.Link{Index: here.Link("eth0").Attrs().Index, Address: netip.PrefixFrom(at(1), 24)})
		squatter, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: cluster.GossipPort})
		netnstest.Must(t, err)
		done := make(chan error)
		go func() { done <- service.Run(t.Context()) }()
		t.Cleanup(func() { netnstest.Must(t, <-done) })

		expect := func(count int) {
			netnstest.Eventually(t, func() error {
				if got, _ := board.Watch(); len(got) != count || count > 0 && got[0].Code != health.DiscoveryFailing {
					return fmt.Errorf("conditions are %v", got)
				}
				return nil
			})
		}
		expect(1)
		netnstest.Must(t, squatter.Close())
		expect(0)
	})
}
