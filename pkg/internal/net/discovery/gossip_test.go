package discovery

import (
	"context"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestARemovedNodeIsForgottenAndNotHeardAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const self, removed, kept = cluster.NodeID("0a"), cluster.NodeID("bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"), cluster.NodeID("0c")
		var assignment watch.Value[wire.Assignment]
		service := &Service{ID: self, Assignment: &assignment, Standing: new(watch.Value[Standing]), Hints: new(watch.Value[[]Hint])}
		codec, err := beacon.NewCodec("home", make([]byte, beacon.KeySize))
		if err != nil {
			t.Fatal(err)
		}
		ask, err := codec.Encode(beacon.Beacon{Kind: beacon.Ask, ID: removed, Address: at(2), Lifetime: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		run := &shared{Service: service, codec: codec, table: newTable(self, service.Hints, new(watch.Value[[]netip.Addr]))}
		watchtest.Run(t, func(ctx context.Context) error { run.followRemovals(ctx); return nil })
		gossip, beacons := &delegate{shared: run}, &beaconSocket{shared: run}
		member := func(id cluster.NodeID, host byte) *memberlist.Node {
			return &memberlist.Node{Name: string(id) + "-start", Addr: at(host).AsSlice(), Meta: gossip.NodeMeta(0)}
		}
		gossip.NotifyJoin(member(removed, 2))
		gossip.NotifyJoin(member(kept, 3))
		if !beacons.take(ask, at(2)) || len(service.Hints.Get()) != 2 {
			t.Fatalf("before the removal: %v", service.Hints.Get())
		}

		assignment.Set(wire.Assignment{Revoked: cluster.Revocations{Nodes: map[cluster.NodeID]string{removed: "b", self: "a"}}})
		synctest.Wait()
		forgotten := service.Hints.Get()
		gossip.NotifyUpdate(member(removed, 2))
		if beacons.take(ask, at(2)) {
			t.Error("its beacon is answered")
		}
		for _, hints := range [][]Hint{forgotten, service.Hints.Get()} {
			if len(hints) != 1 || hints[0].ID != kept {
				t.Errorf("after the removal: %v", hints)
			}
		}
		// memberlist asks about its own node too, and cannot run without that.
		for id, refused := range map[cluster.NodeID]bool{removed: true, kept: false, self: false} {
			if err := gossip.NotifyAlive(member(id, 9)); (err != nil) != refused {
				t.Errorf("%s: got %v", id, err)
			}
		}
	})
}
