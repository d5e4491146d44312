// Package names answers for the hosts under .local by multicast DNS. Each proxy's node does, with the same answers.
package names

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/pion/logging"
	"github.com/pion/mdns/v2"
	"golang.org/x/net/ipv4"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
)

const (
	// lookPeriod is how often some of the names are asked for again, in turn, and batch how many.
	lookPeriod, batch = 10 * time.Second, 20
	// ttl is short, since nothing is sent when an address changes.
	ttl = 30
)

// Announcer works on one link.
type Announcer struct {
	// Wanted has the address of each name.
	Wanted watch.View[map[string]netip.Addr]
	// Taken gets those for which another device answers, with its address.
	Taken *watch.Value[map[string]netip.Addr]
}

// Run answers for a name only once it has asked for it, and no longer when another does. own is the node's address on the link.
func (a *Announcer) Run(ctx context.Context, link net.Interface, own netip.Addr) error {
	defer a.Taken.Set(nil)
	responders := map[netip.Addr]responder{}
	defer func() { _ = respond(responders, link, nil) }() // It only closes them.
	for known, lookedAt := (verdicts{}), time.Now(); ; {
		wanted, changed := a.Wanted.Watch()
		again := 0
		if time.Since(lookedAt) >= lookPeriod {
			again, lookedAt = batch, time.Now()
		}
		maps.DeleteFunc(known, func(name string, _ verdict) bool { return !wanted[name].IsValid() })
		if due := known.due(wanted, again); len(due) > 0 {
			answers, err := ask(ctx, own, due)
			if err != nil {
				return err
			}
			for _, name := range due {
				known[name] = verdict{rivalOf(answers[name], wanted), time.Now()}
			}
		}
		free, taken := known.split(wanted)
		a.Taken.Set(taken)
		if err := respond(responders, link, free); err != nil {
			return err
		}
		if !watch.Wait(ctx, lookPeriod, changed) {
			return nil
		}
	}
}

// responder has the names of one address.
type responder struct {
	conn  *mdns.Conn
	names []string
}

// respond replaces a responder whose names have changed, since those are fixed as it starts.
func respond(running map[netip.Addr]responder, link net.Interface, wanted map[netip.Addr][]string) error {
	for address, r := range running {
		if !slices.Equal(r.names, wanted[address]) {
			delete(running, address)
			defer r.conn.Close() // After the next has begun.
		}
	}
	for address, names := range wanted {
		if running[address].conn != nil {
			continue
		}
		// Go lets other programs have the port of a group too.
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(group))
		if err != nil {
			return err
		}
		conn, err := mdns.NewServer(ipv4.NewPacketConn(socket), nil, mdns.WithInterfaces(link), mdns.WithLocalNames(names...), mdns.WithLocalAddress(address.AsSlice()),
			mdns.WithResponseTTL(ttl), mdns.WithCacheRefresh(false), mdns.WithLoggerFactory(&logging.DefaultLoggerFactory{Writer: io.Discard}))
		if err != nil {
			return errors.Join(err, socket.Close())
		}
		running[address] = responder{conn, names}
	}
	return nil
}
