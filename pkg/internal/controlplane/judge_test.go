package controlplane

import (
	"net/netip"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
)

func TestOtherVotersJudgeInTurnOnceRefusalsLast(t *testing.T) {
	a, b := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	for refusedFor, want := range map[time.Duration]netip.Addr{
		0: datastore.Local(), judgeTurn - 1: datastore.Local(), judgeTurn: a, 2 * judgeTurn: b, 3 * judgeTurn: datastore.Local(),
	} {
		if got := judge(refusedFor, []netip.Addr{a, b}); got != want {
			t.Errorf("after %s, %s is asked, want %s", refusedFor, got, want)
		}
	}
	if got := judge(judgeTurn, nil); got != datastore.Local() {
		t.Errorf("a lone voter asks %s", got)
	}
}
