package netboot

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const mac, other = "02:00:00:00:00:aa", "04:00:00:00:00:aa"

var now = time.Unix(1e9, 0)

func TestOnlyAnApprovedMachineIsAnsweredAndOnlyUntilItHasItsSeed(t *testing.T) {
	r := roster{}
	expect := func(what string, state api.NewcomerState, answered bool) {
		t.Helper()
		offered := r.discover(now, mac, "amd64", nil)
		if seed := r.knock(now, mac, wire.Knock{}); r[mac].State != state || offered != answered || r.admits(mac) != answered || (seed != nil) != answered {
			t.Errorf("%s: it is %s, with the offer %t and the seed %q", what, r[mac].State, offered, seed)
		}
	}
	expect("at first", api.NewcomerWaiting, false)
	if r.started(mac); len(r) > 0 {
		t.Error("a machine with a system of its own is still listed")
	}
	expect("again", api.NewcomerWaiting, false)
	if _, err := r.approve(now, "NEW-0000AA", []byte("seed")); err != nil || r.discover(now, mac, "arm64", errors.New("no image")) || r[mac].Note != "no image" {
		t.Errorf("without an image: %v, %+v", err, r[mac])
	}
	r.started(mac)
	expect("once approved", api.NewcomerBooting, true)
	if r.discover(now, other, "amd64", nil) || r.knock(now, other, wire.Knock{}) != nil {
		t.Error("another machine is answered")
	}
	if r.knock(now, mac, wire.Knock{Note: "It has\nits seed.\x1b"}) != nil || r[mac].seed != nil || strings.ContainsAny(r[mac].Note, "\n\x1b") {
		t.Errorf("once it has its seed: %+v", r[mac])
	}
	expect("at its next boot", api.NewcomerWaiting, false)

	for machine, want := range map[string]string{"new-0000aa": "2 machines", "new-0": "no machine named", "": "no machine named"} {
		if _, err := r.approve(now, machine, []byte("seed")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("approving %q: %v", machine, err)
		}
	}
	if _, err := r.approve(now.Add(-2*listedFor), "02-00-00-00-00-AA", []byte("seed")); err != nil || r[mac].seed == nil {
		t.Errorf("approving a MAC address: %v", err)
	}
	r.expire(now)
	expect("once the approval has run out", api.NewcomerWaiting, false)
}

func TestAFloodPushesOutNoApprovalAndKeepsOutNoNewcomer(t *testing.T) {
	r := roster{}
	_, err := r.approve(now, mac, []byte("seed"))
	for i := range 2 * mostMachines {
		r.discover(now.Add(time.Duration(i)), fmt.Sprintf("06:00:00:00:%02x:%02x", i>>8, i&255), "amd64", nil)
	}
	if r.discover(now.Add(time.Second), other, "amd64", nil); err != nil || len(r) != mostMachines || r[mac].seed == nil || r[other].State != api.NewcomerWaiting {
		t.Errorf("it lists %d (%v), with %+v and %+v", len(r), err, r[mac], r[other])
	}
}
