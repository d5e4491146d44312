package netboot

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const mac = "02:00:00:00:00:aa"

var start = time.Unix(1e9, 0)

func TestOnlyAMachineThatNobodyElseBootsGetsAnOffer(t *testing.T) {
	r := newRoster()
	expect := func(what string, after time.Duration, want bool) {
		t.Helper()
		if r.expire(start.Add(after)); r.discover(start.Add(after), mac) != want {
			t.Errorf("%s: the offer is not %t", what, want)
		}
	}
	expect("the first call", 0, false)
	expect("its echo", time.Millisecond, false)
	r.settle(mac)
	expect("the first after another server's offer", time.Second, false)
	expect("the second", 5*time.Second, true)
	expect("the next boot's first", time.Hour, false)
	r.pass(start, mac, false)
	expect("a node's second", time.Hour+4*time.Second, true)
	r.pass(start, mac, true)
	expect("one with another system", time.Hour+8*time.Second, false)
	if _, err := r.approve(start.Add(time.Hour), "02-00-00-00-00-AA", []byte("seed")); err != nil {
		t.Fatal(err)
	}
	expect("an approved one", 90*time.Minute, true)
	expect("once that has run out", 3*time.Hour, false)
}

func TestOneInstallerGetsTheSeedAndOnlyOnceApproved(t *testing.T) {
	own, other := wire.Knock{MAC: mac, Key: [32]byte{1}}, wire.Knock{MAC: mac, Key: [32]byte{2}}
	r := newRoster()
	if r.knock(start, own) != nil || r.knock(start, other) != nil || r.list()[0].State != api.NewcomerWaiting {
		t.Fatalf("before any approval: %+v", r.list())
	}
	for machine, want := range map[string]string{mac: "2 machines claim", "new-0": "no machine named", "": "no machine named"} {
		if _, err := r.approve(start, machine, []byte("seed")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("approving %q: %v", machine, err)
		}
	}
	if _, err := r.approve(start, own.Name(), []byte("seed")); err != nil || r.knock(start, other) != nil || r.knock(start, own) == nil || r.knock(start, own) == nil {
		t.Errorf("after the approval (%v): %+v", err, r.list())
	}
	if own.Note = "It has\nits seed.\x1b"; r.knock(start, own) != nil || len(r.approvals) > 0 || strings.ContainsAny(r.running[own.Name()].Note, "\n\x1b") {
		t.Errorf("once it has arrived: %+v", r)
	}

	r = newRoster()
	if _, err := r.approve(start, mac, []byte("seed")); err != nil || r.knock(start, other) == nil || r.knock(start, wire.Knock{MAC: mac}) != nil {
		t.Errorf("an approval beforehand (%v) is not for the first alone", err)
	}
}

func TestTheListsAreBounded(t *testing.T) {
	r := newRoster()
	for i := range 2 * mostMachines {
		r.knock(start, wire.Knock{MAC: mac, Key: [32]byte{byte(i), byte(i >> 8)}})
	}
	if len(r.list()) != mostMachines {
		t.Errorf("it lists %d", len(r.list()))
	}
	if r.expire(start.Add(2 * silence)); len(r.list()) > 0 {
		t.Errorf("it still lists %d", len(r.list()))
	}
}
