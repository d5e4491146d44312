package drbd

import (
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

const proc = `version: 8.4.11 (api:1/proto:86-101)
srcversion: 0123456789ABCDEF0123456
 0: cs:WFConnection ro:Primary/Unknown ds:UpToDate/DUnknown C s-----
    ns:48 nr:0 dw:52 dr:1205 al:3 bm:0 lo:0 pe:1 ua:0 ap:1 ep:1 wo:f oos:0
 1: cs:SyncTarget ro:Secondary/Primary ds:Inconsistent/UpToDate C r-----
    ns:0 nr:2 dw:2 dr:0 al:8 bm:0 lo:0 pe:2 ua:0 ap:0 ep:1 wo:f oos:4096
	[=>..................] sync'ed: 12.5% (4096/4608)K
	finish: 0:00:01 speed: 4,000 (4,000) want: 8,192 K/sec
 2: cs:Unconfigured
 3: cs:WFBitMapS ro:Secondary/Primary ds:UpToDate/UpToDate C r-----
    ns:0 nr:0 dw:0 dr:0 al:8 bm:0 lo:0 pe:0 ua:0 ap:0 ep:1 wo:f oos:0

11: cs:StandAlone ro:Primary/Unknown ds:Diskless/DUnknown   r-----
    ns:0 nr:0 dw:0 dr:0 al:0 bm:0 lo:0 pe:0 ua:0 ap:0 ep:1 wo:f oos:0
`

func TestEachDeviceHasItsOwnState(t *testing.T) {
	for minor, want := range map[int]arbiter.State{
		0:  {Primary: true, Frozen: true, Disk: arbiter.UpToDate, Link: arbiter.Searching, PeerDisk: "DUnknown"},
		1:  {Disk: arbiter.Inconsistent, Link: arbiter.Connected, PeerPrimary: true, PeerDisk: arbiter.UpToDate, Behind: 4 << 20},
		2:  {},
		3:  {Disk: arbiter.UpToDate, Link: arbiter.Searching, PeerDisk: arbiter.UpToDate},
		4:  {},
		11: {Primary: true, Disk: arbiter.Diskless, PeerDisk: "DUnknown"},
	} {
		if got := parseState(proc, minor); got != want {
			t.Errorf("device %d is %+v, want %+v", minor, got, want)
		}
	}
}

func TestOnlyAWriteThatTheDiskHasEndedCountsAsHeld(t *testing.T) {
	const head = "v: 0\n\nepoch\tsector\tsize\trw\tstart\tin AL\tsubmit\tsent\tacked\tdone\tstate\n"
	for line, want := range map[string]time.Duration{
		"": 0,
		"0x2f\t0\t0\tW\t61200\t-\t-\t-\t-\t61200\t0x00009186\tmaster: pending\tlocal: suspended completed|ok\tnet: done|ok : -\n": 61200 * time.Millisecond,
		"0x2f\t8\t8\tW\t61200\t61200\t61200\t-\t-\t-\t0x00005001\tmaster: pending\tlocal: in-AL pending\tnet: - : -\n":            0,
		"0x2f\t8\t8\tR\t61200\t-\t-\t-\t-\t-\t0x00000006\tmaster: pending\tlocal: completed|ok\tnet: - : -\n":                     0,
	} {
		if got := parseLongestHeld(head + line); got != want {
			t.Errorf("%q was held for %v, want %v", line, got, want)
		}
	}
}
