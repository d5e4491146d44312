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
	alias := &dns.CNAME{Hdr: dns.RR_Header{Name: dnsProbe, Rrtype: dns.TypeCNAME, Class: dns.ClassINET}, Target: "elsewhere."}
	for _, test := range []struct {
		name  string
		reply *dns.Msg
		want  string
	}{
		{"an address", &dns.Msg{Answer: []dns.RR{address}}, "<nil>"},
		{"a failure", &dns.Msg{MsgHdr: dns.MsgHdr{Rcode: dns.RcodeServerFailure}}, "the answer is SERVFAIL, with no address"},
		{"an alias alone", &dns.Msg{Answer: []dns.RR{alias}}, "the answer is NOERROR, with no address"},
		{"another ID", &dns.Msg{MsgHdr: dns.MsgHdr{Id: 1}, Answer: []dns.RR{address}}, "the answer is to another question"},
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
						if question, err := server.ReadMsg(); err == nil && test.reply != nil {
							test.reply.Id += question.Id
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
