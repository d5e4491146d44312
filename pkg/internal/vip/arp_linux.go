package vip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/packet"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	probes      = 3
	sendTimeout = 100 * time.Millisecond
)

var (
	everyone = net.HardwareAddr{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	unknown  = net.HardwareAddr{0, 0, 0, 0, 0, 0}
)

// Announce tells the LAN once that the address is here. It sends both forms of
// gratuitous ARP, because some equipment heeds only one.
func (a Address) Announce() error {
	socket, err := a.openARP()
	if err != nil {
		return err
	}
	defer socket.close()
	return errors.Join(
		socket.broadcast(arp.OperationRequest, a.IP, unknown, a.IP),
		socket.broadcast(arp.OperationReply, a.IP, socket.mac, a.IP),
	)
}

// Probe asks who has the address, as RFC 5227 does, so that nobody's cache
// changes. It listens for all of wait and returns the other machines that claim it.
func (a Address) Probe(ctx context.Context, wait time.Duration) ([]net.HardwareAddr, error) {
	socket, err := a.openARP()
	if err != nil {
		return nil, err
	}
	defer socket.close()
	defer context.AfterFunc(ctx, socket.close)()

	var claimants []net.HardwareAddr
	for range probes {
		err := socket.broadcast(arp.OperationRequest, netip.IPv4Unspecified(), unknown, a.IP)
		if err == nil {
			claimants, err = socket.appendClaimants(claimants, a.IP, wait/probes)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(claimants, func(a, b net.HardwareAddr) int { return bytes.Compare(a, b) })
	return withoutOwn(claimants)
}

// withoutOwn is for a machine with two links on one LAN, which answers itself.
func withoutOwn(macs []net.HardwareAddr) ([]net.HardwareAddr, error) {
	if len(macs) == 0 {
		return nil, nil
	}
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list links: %w", err)
	}
	return slices.DeleteFunc(macs, func(mac net.HardwareAddr) bool {
		return slices.ContainsFunc(links, func(link net.Interface) bool { return bytes.Equal(link.HardwareAddr, mac) })
	}), nil
}

type arpSocket struct {
	conn *packet.Conn
	link string
	mac  net.HardwareAddr
}

func (a Address) openARP() (arpSocket, error) {
	if err := a.check(); err != nil {
		return arpSocket{}, err
	}
	link, err := netlink.LinkByIndex(a.LinkIndex)
	if err != nil {
		return arpSocket{}, fmt.Errorf("find link %d: %w", a.LinkIndex, err)
	}
	attrs := link.Attrs()
	if len(attrs.HardwareAddr) != len(everyone) {
		return arpSocket{}, fmt.Errorf("%s cannot float on %s: the link has no ARP", a.IP, attrs.Name)
	}
	conn, err := packet.Listen(&net.Interface{Index: attrs.Index, Name: attrs.Name}, packet.Datagram, unix.ETH_P_ARP, nil)
	if err != nil {
		return arpSocket{}, fmt.Errorf("open ARP on %s: %w", attrs.Name, err)
	}
	return arpSocket{conn: conn, link: attrs.Name, mac: attrs.HardwareAddr}, nil
}

// close does not wait: the kernel takes an RCU grace period, tens of
// milliseconds on a busy machine, to release a packet socket.
func (s arpSocket) close() {
	go func() { _ = s.conn.Close() }()
}

func (s arpSocket) broadcast(op arp.Operation, senderIP netip.Addr, targetMAC net.HardwareAddr, targetIP netip.Addr) error {
	message, err := arp.NewPacket(op, s.mac, senderIP, targetMAC, targetIP)
	if err != nil {
		return err
	}
	payload, err := message.MarshalBinary()
	if err != nil {
		return err
	}
	if err := s.conn.SetWriteDeadline(time.Now().Add(sendTimeout)); err != nil {
		return err
	}
	if _, err := s.conn.WriteTo(payload, &packet.Addr{HardwareAddr: everyone}); err != nil {
		return fmt.Errorf("send ARP on %s: %w", s.link, err)
	}
	return nil
}

// appendClaimants adds those who speak as ip during the wait.
func (s arpSocket) appendClaimants(claimants []net.HardwareAddr, ip netip.Addr, wait time.Duration) ([]net.HardwareAddr, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return nil, err
	}
	buffer := make([]byte, 128)
	for {
		n, _, err := s.conn.ReadFrom(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return claimants, nil
		}
		if err != nil {
			return nil, fmt.Errorf("receive ARP on %s: %w", s.link, err)
		}
		var message arp.Packet
		if message.UnmarshalBinary(buffer[:n]) != nil || message.SenderIP != ip {
			continue
		}
		mac := message.SenderHardwareAddr
		if !slices.ContainsFunc(claimants, func(known net.HardwareAddr) bool { return bytes.Equal(known, mac) }) {
			claimants = append(claimants, slices.Clone(mac))
		}
	}
}
