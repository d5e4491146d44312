package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/miekg/dns"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const dnsProbe = "kubernetes.default.svc.cluster.local."

// dnsOf returns the server that a machine's pods ask.
func dnsOf(v view) string {
	if self := ownNode(v); self.Role == api.RoleEdge {
		return self.Address
	}
	return v.status.DNS
}

func (l *Lab) askDNS(ctx context.Context, r record, m machineRecord, server string) error {
	// A question that beats the Service's rules is lost, so ask anew soon.
	network, timeout := "udp", time.Second
	if m.Kind == QEMU {
		// Only TCP passes through a VM's command channel.
		network, timeout = "tcp", time.Minute
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := probeDNS(ctx, func(ctx context.Context) (net.Conn, error) {
		return l.driver(r, m).Dial(ctx, network, net.JoinHostPort(server, "53"))
	})
	if err != nil {
		return fmt.Errorf("asking %s for %s: %w", server, dnsProbe, err)
	}
	return nil
}

// probeDNS waits as long as its context does. Go's resolver gives up after the host's
// five seconds, in which a busy emulated machine has not even opened its command channel.
func probeDNS(ctx context.Context, dial func(context.Context) (net.Conn, error)) error {
	conn, err := dial(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	exchange, question := dns.Conn{Conn: conn}, new(dns.Msg).SetQuestion(dnsProbe, dns.TypeA)
	if err := exchange.WriteMsg(question); err != nil {
		return err
	}
	switch reply, err := exchange.ReadMsg(); {
	case ctx.Err() != nil:
		return fmt.Errorf("no answer: %w", ctx.Err())
	case err != nil:
		return err
	case reply.Id != question.Id:
		return errors.New("the answer is to another question")
	case !slices.ContainsFunc(reply.Answer, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeA }):
		return fmt.Errorf("the answer is %s, with no address", dns.RcodeToString[reply.Rcode])
	}
	return nil
}
