package beacon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
)

const (
	patience = time.Second
	askEvery = 150 * time.Millisecond
	// stragglers is how long to go on after the first answer: two more questions.
	stragglers = 350 * time.Millisecond
)

// Listen asks on every IPv4 network of this machine and returns the nodes that
// answer within a second, voters first. Silence is no error. If all that answer
// have another token, the error is a StrangerError.
func Listen(ctx context.Context, clusterName string, keys ...[]byte) ([]netip.Addr, error) {
	codec, err := NewCodec(clusterName, keys...)
	if err != nil {
		return nil, err
	}
	query, err := codec.Encode(Beacon{Kind: Query})
	if err != nil {
		return nil, err
	}
	lans, err := openLANs()
	if err != nil {
		return nil, err
	}
	asking, stop := context.WithTimeout(ctx, patience)
	defer stop()
	answers := make(chan answer)
	for _, l := range lans {
		go l.ask(asking, query)
		go l.receive(asking, codec, answers)
	}

	standings := map[netip.Addr]uint8{}
	var stranger netip.Addr
	for asking.Err() == nil {
		select {
		case <-asking.Done():
		case a := <-answers:
			if !a.authentic {
				stranger = a.address
				continue
			}
			if len(standings) == 0 {
				time.AfterFunc(stragglers, stop)
			}
			standings[a.address] = a.standing
		}
	}
	switch {
	case len(standings) > 0:
		return slices.SortedFunc(maps.Keys(standings), func(a, b netip.Addr) int {
			return cmp.Or(cmp.Compare(standings[b], standings[a]), a.Compare(b))
		}), nil
	case stranger.IsValid():
		return nil, StrangerError{stranger}
	default:
		return nil, ctx.Err()
	}
}

// StrangerError names a machine that has the cluster's name and another token.
type StrangerError struct{ Address netip.Addr }

func (e StrangerError) Error() string {
	return fmt.Sprintf("%s sent %v; use the seed that the machines were given", e.Address, ErrWrongKey)
}

func (StrangerError) Unwrap() error { return ErrWrongKey }

type answer struct {
	address   netip.Addr
	standing  uint8
	authentic bool
}

// lan is a socket on one address of this machine. Being bound to the address
// steers what it sends on every system, also where there is no default route.
type lan struct {
	conn   *net.UDPConn
	prefix netip.Prefix
}

func openLANs() ([]lan, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	var lans []lan
	var failures []error
	for _, link := range links {
		if link.Flags&net.FlagUp == 0 || link.Flags&net.FlagLoopback != 0 {
			continue
		}
		addresses, err := link.Addrs()
		failures = append(failures, err)
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err != nil || !prefix.Addr().Is4() {
				continue
			}
			conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: prefix.Addr().AsSlice()})
			if err != nil {
				failures = append(failures, err)
				continue
			}
			// A link without multicast may still have broadcast.
			_ = ipv4.NewPacketConn(conn).SetMulticastInterface(&link)
			lans = append(lans, lan{conn: conn, prefix: prefix})
		}
	}
	if len(lans) == 0 {
		return nil, errors.Join(append(failures, errors.New("this machine has no usable IPv4 address; connect it to the cluster's network"))...)
	}
	return lans, nil
}

func (l lan) ask(ctx context.Context, query []byte) {
	context.AfterFunc(ctx, func() { _ = l.conn.Close() })
	ticker := time.NewTicker(askEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		for _, to := range Destinations(l.prefix) {
			// A laptop has many links that lead nowhere, such as VPNs.
			_, _ = l.conn.WriteToUDPAddrPort(query, netip.AddrPortFrom(to, cluster.BeaconPort))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (l lan) receive(ctx context.Context, codec Codec, answers chan<- answer) {
	buffer := make([]byte, MaxSize)
	for {
		n, from, err := l.conn.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		b, err := codec.Decode(buffer[:n])
		if b.Kind != Tell {
			continue
		}
		a := answer{address: from.Addr().Unmap()}
		if err == nil {
			a = answer{address: b.Address, standing: b.Standing, authentic: true}
		}
		select {
		case answers <- a:
		case <-ctx.Done():
			return
		}
	}
}
