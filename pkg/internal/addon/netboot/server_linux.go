package netboot

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/pin/tftp/v3"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/leader"
)

const (
	tftpPort, proxyPort = 69, 4011
	// These bound what newcomers can take of the leader.
	mostConnections, mostTransfers = 64, 16
	// loadTime is for the system, by a firmware's slow driver.
	loadTime = 30 * time.Minute
)

var everybody = netip.AddrFrom4([4]byte{255, 255, 255, 255})

// endpoint is where the leader meets the LAN.
type endpoint struct {
	link    string
	index   int
	address netip.Addr
}

// server speaks the three protocols of a boot: DHCP, TFTP and HTTP.
type server struct {
	*service
	endpoint
	term      *leader.Term
	transfers chan struct{}
}

func (s *server) run(ctx context.Context) error {
	s.transfers = make(chan struct{}, mostTransfers)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Bound to the broadcast address, it takes nothing from a DHCP server in one of the node's pods.
	broadcasts, err1 := s.listen(ctx, everybody, dhcpv4.ServerPort)
	proxy, err2 := s.listen(ctx, s.address, proxyPort)
	trivial, err3 := s.listen(ctx, s.address, tftpPort)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", httpAddress(s.address))
	if err == nil {
		defer listener.Close()
	}
	if err := errors.Join(err1, err2, err3, err); err != nil {
		return err
	}
	s.health.Clear()
	parts, ctx := errgroup.WithContext(ctx)
	web := &http.Server{Handler: s, ReadTimeout: 30 * time.Second, WriteTimeout: loadTime, IdleTimeout: 10 * time.Second, MaxHeaderBytes: 4 << 10}
	files := tftp.NewServer(func(name string, to io.ReaderFrom) error { return s.sendByTFTP(ctx, name, to) }, nil)
	parts.Go(func() error { return s.answer(broadcasts, s.offer) })
	parts.Go(func() error { return s.answer(proxy, s.acknowledge) })
	parts.Go(func() error { return web.Serve(netutil.LimitListener(gate{listener, s}, mostConnections)) })
	// It waits for its clients as it ends, which must not hold up the end of a term.
	go func() { _ = files.Serve(trivial) }()
	<-ctx.Done()
	stop()
	_ = web.Close()
	go files.Shutdown()
	return parts.Wait()
}

// listen returns a socket that closes with ctx.
func (s *server) listen(ctx context.Context, address netip.Addr, port uint16) (net.PacketConn, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) (err error) {
		failure := raw.Control(func(fd uintptr) {
			if err = unix.BindToDevice(int(fd), s.link); err == nil && address == everybody {
				err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
			}
		})
		return errors.Join(failure, err)
	}}
	conn, err := config.ListenPacket(ctx, "udp4", netip.AddrPortFrom(address, port).String())
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// answer sends what decide returns, unless that is no kind of message.
func (s *server) answer(conn net.PacketConn, decide func(request *dhcpv4.DHCPv4, arch string) dhcpv4.MessageType) error {
	for packet := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		request, err := dhcpv4.FromBytes(packet[:n])
		if err != nil || !isLocal(request) {
			continue
		}
		arch, file := bootFile(request, s.address)
		if !isFirmware(request) {
			s.with(func(r roster, _ time.Time) { r.started(request.ClientHWAddr.String()) })
		}
		if file == "" {
			continue
		}
		kind := decide(request, arch)
		if kind == dhcpv4.MessageTypeOffer {
			from = net.UDPAddrFromAddrPort(netip.AddrPortFrom(everybody, dhcpv4.ClientPort))
		}
		if reply, err := proxyReply(request, kind, s.address, file); err == nil && kind != dhcpv4.MessageTypeNone {
			_, _ = conn.WriteTo(reply.ToBytes(), from) // The client asks again.
		}
	}
}

func (s *server) offer(request *dhcpv4.DHCPv4, arch string) (kind dhcpv4.MessageType) {
	if request.MessageType() != dhcpv4.MessageTypeDiscover {
		return dhcpv4.MessageTypeNone
	}
	_, obstacle := s.sourceFor(arch)
	s.with(func(r roster, now time.Time) {
		if r.discover(now, request.ClientHWAddr.String(), arch, obstacle) {
			kind = dhcpv4.MessageTypeOffer
		}
	})
	return kind
}

// acknowledge answers a client that has taken the offer.
func (s *server) acknowledge(request *dhcpv4.DHCPv4, _ string) (kind dhcpv4.MessageType) {
	s.with(func(r roster, _ time.Time) {
		if request.MessageType() == dhcpv4.MessageTypeRequest && r.admits(request.ClientHWAddr.String()) {
			kind = dhcpv4.MessageTypeAck
		}
	})
	return kind
}
