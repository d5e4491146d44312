package discovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
)

const (
	fastPeriod    = 500 * time.Millisecond
	waitingPeriod = 2 * time.Second
	settledPeriod = 5 * time.Second
	// A node with news, such as a new address or standing, repeats it quickly.
	newsTime  = 2 * time.Second
	eagerTime = time.Minute
	// A hint survives this many periods, and so the loss of some beacons.
	periodsAlive = 4
	minLifetime  = 4 * time.Second

	answerWindow     = 100 * time.Millisecond
	answersPerWindow = 32
	sendTimeout      = 100 * time.Millisecond
)

// schedule returns the next beacon's kind and the pause after it, given how
// long the node has had its address and standing.
func schedule(standing Standing, age time.Duration, hints []Hint) (beacon.Kind, time.Duration) {
	if age < newsTime && !holdsBack(standing, hints) {
		if IsCrowdWithVoter(hints) {
			return beacon.Tell, fastPeriod // Asking again would have the whole crowd answer.
		}
		return beacon.Ask, fastPeriod
	}
	period := settledPeriod
	switch {
	case standing == Blank && age < eagerTime:
		period = fastPeriod
	case standing == Blank:
		period = waitingPeriod
	}
	period = min(amongOthers(period, hints), maxLifetime/periodsAlive)
	if slices.ContainsFunc(hints, func(h Hint) bool { return h.Standing != Blank }) {
		return beacon.Tell, period
	}
	return beacon.Ask, period
}

// beaconSocket sends and receives beacons for one address of the node.
type beaconSocket struct {
	*shared
	link   network.Link
	conn   *net.UDPConn
	packet *ipv4.PacketConn
	period atomic.Int64
}

func (s *shared) beacon(ctx context.Context, link network.Link) error {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: cluster.BeaconPort})
	if err != nil {
		return err
	}
	socket := &beaconSocket{shared: s, link: link, conn: conn, packet: ipv4.NewPacketConn(conn)}
	if err := errors.Join(joinGroup(conn, link), socket.packet.SetMulticastLoopback(false)); err != nil {
		slog.Debug("no multicast; relying on broadcast and contacts", "link", link.Name, "error", err)
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(socket.receive)
	group.Go(func() error { return errors.Join(socket.announce(ctx), conn.Close()) })
	return group.Wait()
}

// joinGroup does what ipv4's JoinGroup does, by an older option that qemu-user has too.
func joinGroup(conn *net.UDPConn, link network.Link) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	request := &unix.IPMreqn{Multiaddr: beacon.Group.As4(), Ifindex: int32(link.Index)}
	controlErr := raw.Control(func(fd uintptr) {
		err = unix.SetsockoptIPMreqn(int(fd), unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP, request)
	})
	return errors.Join(controlErr, err)
}

func (s *beaconSocket) announce(ctx context.Context) error {
	last, since := s.Standing.Get(), time.Now()
	for {
		standing, standingChanged := s.Standing.Watch()
		contacts, contactsChanged := s.contacts.Watch()
		if standing != last {
			last, since = standing, time.Now()
		}
		kind, period := schedule(standing, time.Since(since), s.Hints.Get())
		s.period.Store(int64(period))
		toAll, err := s.encode(kind)
		if err != nil {
			return err
		}
		toContacts, err := s.encode(beacon.Ask)
		if err != nil {
			return err
		}
		s.report(beaconPart, nil)

		for _, to := range beacon.Destinations(s.link.Address) {
			s.send(toAll, netip.AddrPortFrom(to, cluster.BeaconPort), s.link.Index)
		}
		gossiping := s.table.gossiping.Get()
		for _, to := range contacts {
			if to != s.link.Address.Addr() && !slices.Contains(gossiping, to) {
				s.send(toContacts, netip.AddrPortFrom(to, cluster.BeaconPort), anyLink)
			}
		}
		if !watch.Wait(ctx, period, standingChanged, contactsChanged) {
			return nil
		}
	}
}

func (s *beaconSocket) receive() error {
	buffer := make([]byte, beacon.MaxSize)
	var limit answerLimit
	for {
		n, from, err := s.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("receive a beacon: %w", err)
		}
		if s.take(buffer[:n], from.Addr()) && limit.allow(time.Now(), from) {
			answer, err := s.encode(beacon.Tell)
			if err != nil {
				return err
			}
			s.send(answer, from, anyLink)
		}
	}
}

// take records what a datagram says and reports whether to answer it.
func (s *beaconSocket) take(datagram []byte, from netip.Addr) bool {
	b, err := s.codec.Decode(datagram)
	switch {
	case b.Kind == beacon.Query:
		// With a wrong token too: the answer is how the operator learns of it.
		return true
	case errors.Is(err, beacon.ErrWrongKey):
		s.table.hearStranger(from)
		return b.Kind == beacon.Ask
	case err != nil || s.isRemoved(b.ID) || b.ID == s.ID && b.Address == s.link.Address.Addr():
		return false
	}
	s.table.hear(Hint{ID: b.ID, Address: b.Address, Standing: Standing(b.Standing), FullToken: b.FullToken}, b.Lifetime)
	return b.Kind == beacon.Ask && !holdsBack(s.Standing.Get(), s.Hints.Get())
}

func (s *beaconSocket) encode(kind beacon.Kind) ([]byte, error) {
	return s.codec.Encode(beacon.Beacon{
		Kind: kind, ID: s.ID, Address: s.link.Address.Addr(), Standing: uint8(s.Standing.Get()), FullToken: s.FullToken,
		Lifetime: max(minLifetime, periodsAlive*time.Duration(s.period.Load())),
	})
}

// anyLink leaves the choice of link to the routing table.
const anyLink = 0

// send only logs a failure: a contact without a route and a pulled cable are ordinary.
func (s *beaconSocket) send(datagram []byte, to netip.AddrPort, linkIndex int) {
	err := s.conn.SetWriteDeadline(time.Now().Add(sendTimeout))
	if err == nil {
		source := &ipv4.ControlMessage{Src: s.link.Address.Addr().AsSlice(), IfIndex: linkIndex}
		_, err = s.packet.WriteTo(datagram, source, net.UDPAddrFromAddrPort(to))
	}
	if err != nil {
		slog.Debug("beacon not sent", "to", to, "error", err)
	}
}

// answerLimit allows each asker one answer in a window, and only so many askers.
type answerLimit struct {
	opened   time.Time
	answered []netip.AddrPort
}

func (l *answerLimit) allow(now time.Time, asker netip.AddrPort) bool {
	if now.Sub(l.opened) >= answerWindow {
		l.opened, l.answered = now, l.answered[:0]
	}
	if len(l.answered) >= answersPerWindow || slices.Contains(l.answered, asker) {
		return false
	}
	l.answered = append(l.answered, asker)
	return true
}
