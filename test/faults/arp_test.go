//go:build faults && linux

package faults

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mdlayher/arp"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	arpWatcherArgument = "watch-arp"
	arpPeriod          = 50 * time.Millisecond
	arpWatcherLife     = 20 * time.Minute
)

// watchARP runs on the lab's client. It asks who has the VIP, and prints the time and MAC of every claim.
func watchARP() {
	link, err := net.InterfaceByName("eth0")
	if err != nil {
		panic(err)
	}
	client, err := arp.Dial(link)
	if err != nil {
		panic(err)
	}
	vip := netip.MustParseAddr(lab.VIP)
	go func() {
		for began := time.Now(); time.Since(began) < arpWatcherLife; time.Sleep(arpPeriod) {
			_ = client.Request(vip)
		}
		os.Exit(0)
	}()
	for {
		if packet, _, err := client.Read(); err == nil && packet.SenderIP == vip {
			fmt.Println(time.Now().UnixNano(), packet.SenderHardwareAddr)
		}
	}
}

type arpClaim struct {
	at  time.Time
	mac string
}

type arpWatcher struct{ log string }

func startARPWatcher(t *testing.T, c *labtest.Cluster) arpWatcher {
	self, err := os.Executable()
	labtest.Must(t, err)
	return arpWatcher{c.Background(self, arpWatcherArgument)}
}

func (w arpWatcher) claimsSince(since time.Time) []arpClaim {
	text, _ := os.ReadFile(w.log)
	var claims []arpClaim
	for line := range strings.Lines(string(text)) {
		var nanoseconds int64
		var claim arpClaim
		if _, err := fmt.Sscan(line, &nanoseconds, &claim.mac); err == nil && strings.HasSuffix(line, "\n") {
			if claim.at = time.Unix(0, nanoseconds); claim.at.After(since) {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

// settle waits until one MAC has answered alone and without a gap for three
// seconds, and until the time has passed in which a fault could still show. It
// returns that MAC and how long after the fault its run began.
func (w arpWatcher) settle(c *labtest.Cluster, fault time.Time, observe time.Duration) (mac string, after time.Duration) {
	const longestGap = 400 * time.Millisecond
	c.Eventually("one machine answers for the VIP", func() error {
		claims := w.claimsSince(fault)
		if len(claims) == 0 {
			return fmt.Errorf("nobody has since the fault")
		}
		last := claims[len(claims)-1]
		first := len(claims) - 1
		for first > 0 && claims[first-1].mac == last.mac && claims[first].at.Sub(claims[first-1].at) < longestGap {
			first--
		}
		if last.at.Sub(claims[first].at) < 3*time.Second || last.at.Sub(fault) < observe {
			return fmt.Errorf("%s has since %s", last.mac, claims[first].at.Sub(fault))
		}
		mac, after = last.mac, claims[first].at.Sub(fault)
		return nil
	})
	return mac, after
}

// longestGap returns the longest time in which nobody answered.
func (w arpWatcher) longestGap(since time.Time) (longest time.Duration) {
	for _, claim := range w.claimsSince(since) {
		longest, since = max(longest, claim.at.Sub(since)), claim.at
	}
	return longest
}
