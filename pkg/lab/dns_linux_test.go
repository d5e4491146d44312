package lab

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
)

func TestTheDNSProbeWaitsForASlowMachineAndWantsAnAddress(t *testing.T) {
	address := &dns.A{Hdr: dns.RR_Header{Name: dnsProbe, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.IPv4(10, 96, 0, 1)}
	for _, test := range []struct {
		name  string
		reply *dns.Msg
		want  string
	}{
		{"an address", &dns.Msg{Answer: []dns.RR{address}}, "<nil>"},
		{"a failure", &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeServerFailure}}, "the answer is SERVFAIL, with no address"},
		{"silence", nil, "no answer: context deadline exceeded"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				err := probeDNS(ctx, func(ctx context.Context) (net.Conn, error) {
					time.Sleep(40 * time.Second)
					ours, theirs := net.Pipe()
					go func() {
						server := dns.Conn{Conn: theirs}
						if _, err := server.ReadMsg(); err == nil && test.reply != nil {
							_ = server.WriteMsg(test.reply)
						}
					}()
					return ours, ctx.Err()
				})
				if got := fmt.Sprint(err); got != test.want {
					t.Errorf("got %s, want %s", got, test.want)
				}
			})
		})
	}
}
