package names

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/miekg/dns"
)

var group = netip.MustParseAddrPort("224.0.0.251:5353")

// RFC 6762 asks three times, a quarter of a second apart.
const tries, tryPause = 3, 250 * time.Millisecond

// ask returns all that is answered for the names. The library's own query ends at the first answer, which may be ours.
func ask(ctx context.Context, from netip.Addr, names []string) (map[string][]netip.Addr, error) {
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(from, 0)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	answers := map[string][]netip.Addr{}
	for i := 0; i < tries*len(names) && ctx.Err() == nil; i++ {
		packet, err := (&dns.Msg{MsgHdr: dns.MsgHdr{Id: dns.Id()}, Question: []dns.Question{{Name: dns.Fqdn(names[i%len(names)]), Qtype: dns.TypeA, Qclass: dns.ClassINET}}}).Pack()
		if err != nil {
			continue // Nobody else can have such a name.
		}
		// Many names are spread out, so that they do not flood the link.
		pause := 2 * time.Millisecond
		if (i+1)%len(names) == 0 {
			pause = tryPause
		}
		if _, err = conn.WriteToUDPAddrPort(packet, group); err == nil {
			err = collect(conn, pause, answers)
		}
		if err != nil {
			return nil, err
		}
	}
	return answers, ctx.Err()
}

func collect(conn *net.UDPConn, period time.Duration, into map[string][]netip.Addr) error {
	err := conn.SetReadDeadline(time.Now().Add(period))
	for buffer := make([]byte, dns.DefaultMsgSize); err == nil; {
		var size int
		var reply dns.Msg
		if size, err = conn.Read(buffer); reply.Unpack(buffer[:size]) != nil {
			continue
		}
		for _, record := range reply.Answer {
			if a, ok := record.(*dns.A); ok {
				name := strings.TrimSuffix(dns.CanonicalName(a.Hdr.Name), ".")
				address, _ := netip.AddrFromSlice(a.A) // It has been unpacked.
				into[name] = append(into[name], address.Unmap())
			}
		}
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}
