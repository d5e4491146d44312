package vipholder

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/net/vip"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

// world is the kernel, the LAN and the etcd of the voter b, which leads at first.
type world struct {
	mu       sync.Mutex
	lapsesAt time.Time

	claimants watch.Value[[]net.HardwareAddr]
	noQuorum  watch.Value[bool]
	self      watch.Value[wire.Report]
	etcd      watch.Value[datastore.Status]
	board     health.Board
	// other is how the voter a differs from the usual one.
	other []wiretest.Trait
}

func (w *world) keepUntil(end time.Time) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lapsesAt = end
	return nil
}

func (w *world) Renew() error    { return w.keepUntil(time.Now().Add(vip.Lifetime)) }
func (w *world) Drop() error     { return w.keepUntil(time.Time{}) }
func (w *world) Announce() error { return nil }

func (w *world) Probe(ctx context.Context, wait time.Duration) ([]net.HardwareAddr, error) {
	watch.Wait(ctx, wait)
	return w.claimants.Get(), ctx.Err()
}

func (w *world) ConfirmLead(context.Context, datastore.Status) error {
	if w.noQuorum.Get() {
		return errors.New("no quorum")
	}
	return nil
}

func (w *world) HandOver(_ context.Context, to uint64) error {
	w.etcd.Update(func(s *datastore.Status) { s.Leader = to })
	return nil
}

func (w *world) HandOverAt(ctx context.Context, _ netip.Addr, to uint64) error {
	return w.HandOver(ctx, to)
}

func (w *world) HangUp(func(netip.Addr) bool) {}

func (w *world) run(t *testing.T) (stop func()) {
	var (
		link       watch.Value[network.Link]
		assignment watch.Value[wire.Assignment]
		around     watch.Value[wire.Surroundings]
	)
	link.Set(network.Link{Index: 1, Address: netip.PrefixFrom(wiretest.IP("b"), 24)})
	assignment.Set(wiretest.Voters("a", "b"))
	around.Set(seeing(machine("a", w.other...)))
	w.self.Set(machine("b").Report)
	w.etcd.Set(datastore.Status{Member: 'b', Leader: 'b'})
	controller := &VIPController{
		Store: w, LeaseOn: func(vip.Address) Lease { return w }, Link: &link, Self: &w.self, Assignment: &assignment,
		Surroundings: &around, Etcd: &w.etcd, Health: w.board.Reporter(), SetVIP: func(_, _ bool) {},
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = controller.Run(ctx) })
	t.Cleanup(running.Wait)
	return stop
}

func (w *world) expect(t *testing.T, after time.Duration, holds bool) {
	t.Helper()
	time.Sleep(after)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := time.Now().Before(w.lapsesAt); got != holds {
		t.Fatalf("after %s, the node holds the VIP: %t", after, got)
	}
}

func TestTheVIPIsHeldOnlyWhileTheLeadCanBeProved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		w.run(t)
		for range 100 {
			w.expect(t, 300*time.Millisecond, true)
		}
		w.noQuorum.Set(true)
		w.expect(t, vip.Lifetime, false)
		w.noQuorum.Set(false)
		w.expect(t, time.Second, true)
	})
}

func TestAStrangersAddressIsLeftToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		w.claimants.Set([]net.HardwareAddr{{2, 0, 0, 0, 0, 9}})
		w.run(t)
		w.expect(t, time.Minute, false)
		if conditions, _ := w.board.Watch(); len(conditions) != 1 || !strings.Contains(conditions[0].Cause, "02:00:00:00:00:09") {
			t.Errorf("got %v", conditions)
		}
		w.claimants.Set(nil)
		w.expect(t, time.Second, true)
	})
}

func TestInAFailoverTheProbeComesAfterwards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := world{other: []wiretest.Trait{wiretest.HoldsVIP}}
		w.claimants.Set([]net.HardwareAddr{{2, 0, 0, 0, 0, 9}})
		w.run(t)
		w.expect(t, 0, true)
		w.expect(t, renewPeriod+probeWait, false)
		for range 100 {
			w.expect(t, 100*time.Millisecond, false)
		}
	})
}

func TestAHolderWithoutAnAPIServerHandsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		w.run(t)
		w.expect(t, time.Minute, true)
		w.self.Set(machine("b", unready).Report)
		w.expect(t, renewPeriod+lingerFor, false)
		if got := w.etcd.Get().Leader; got != 'a' {
			t.Errorf("%c leads", got)
		}
	})
}

func TestADaemonThatStopsKeepsTheVIPUntilItsSuccessorAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		stop := w.run(t)
		w.expect(t, time.Minute, true)
		stop()
		w.expect(t, lingerFor/2, true)
		if got := w.etcd.Get().Leader; got != 'a' {
			t.Errorf("%c leads", got)
		}
		w.claimants.Set([]net.HardwareAddr{{2, 0, 0, 0, 0, 'a'}})
		w.expect(t, lingerPeriod, false)
	})
}
