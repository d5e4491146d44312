package checkin

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc/rpctest"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// remote is a leader that says what the test sets.
type remote struct {
	assignment watch.Value[wire.Assignment]
	refusal    watch.Value[*rpc.Refusal]
	heard      watch.Value[wire.Report]
	calls      watch.Value[int]
	switchOff  func()
}

func (r *remote) checkIn(ctx context.Context, _ rpc.Caller, message wire.CheckIn) (none wire.Versioned[wire.Assignment], _ error) {
	r.calls.Update(func(n *int) { *n++ })
	if refusal := r.refusal.Get(); refusal != nil {
		return none, refusal
	}
	r.heard.Set(message.Report)
	ctx, cancel := context.WithTimeout(ctx, wire.CheckInHold)
	defer cancel()
	latest, _ := r.assignment.Await(ctx, func(a wire.Assignment) bool { return wire.Version(a).Digest != message.Have })
	return wire.Version(latest), nil
}

// member is the worker w of a cluster whose voters are a, b and c.
type member struct {
	Joiner
	lan    *rpctest.LAN
	board  health.Board
	self   watch.Value[wire.Report]
	around watch.Value[wire.Surroundings]
}

func newMember(t *testing.T) *member {
	m := &member{lan: rpctest.New(t)}
	m.self.Set(machine("w", nonMember).Report)
	m.Joiner = Joiner{
		Home: datadir.Home(t.TempDir()), Seed: config.Config{Cluster: "home", Token: config.Token(m.lan.Full.WorkerToken())}, Keys: m.lan.Worker, Client: m.lan.Client(m.lan.Worker), Clock: &Clock{},
		Self: &m.self, Surroundings: &m.around, Assignment: new(watch.Value[wire.Assignment]), Contact: new(watch.Value[wire.Contact]),
		Health: m.board.Reporter(), RemovalHealth: m.board.Reporter(), SetAssignment: func(wire.Assignment) {},
	}
	return m
}

// elect has a machine lead, and the member see that.
func (m *member) elect(name string, keys *pki.Keyring) *remote {
	r := &remote{}
	r.assignment.Set(voters("a", "b", "c"))
	r.switchOff = m.lan.Serve(ip(name), keys, rpc.Command(keys, r.checkIn))
	m.around.Set(seeing(machine(name, leads)))
	return r
}

func (m *member) expectLeader(t *testing.T, after time.Duration, want netip.Addr) {
	t.Helper()
	watchtest.Pass(after)
	if got := m.Contact.Get().Leader; got != want {
		t.Fatalf("it is in touch with %s, want %s", got, want)
	}
}

func TestNewsTravelsBothWaysAtOnceAndIdlingIsCheap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMember(t)
		a := m.elect("a", m.lan.Full)
		watchtest.Run(t, m.Run)
		m.expectLeader(t, time.Second, ip("a"))

		a.assignment.Set(voters("a", "b", "d"))
		m.self.Update(func(r *wire.Report) { r.Ready = true })
		watchtest.Pass(0)
		stored, _, err := m.Home.MembershipFile().Load()
		if _, knows := stored.Assignment.MemberOn("d"); !knows || !a.heard.Get().Ready {
			t.Errorf("it has stored %+v (%v), and the leader has heard %+v", stored, err, a.heard.Get())
		}

		if err := os.Remove(m.Home.MembershipFile().Path); err != nil {
			t.Fatal(err)
		}
		a.calls.Set(0)
		watchtest.Pass(10 * wire.CheckInHold)
		if _, written, _ := m.Home.MembershipFile().Load(); written || a.calls.Get() != 10 {
			t.Errorf("while idle it called %d times, and wrote to its disk: %t", a.calls.Get(), written)
		}
	})
}

func TestAnElectionIsNoNewsAndALongSilenceIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMember(t)
		a := m.elect("a", m.lan.Full)
		watchtest.Run(t, m.Run)
		m.expectLeader(t, 10*wire.CheckInHold, ip("a"))

		a.switchOff()
		m.expectLeader(t, 2*time.Second, netip.Addr{})
		watchtest.Expect(t, &m.board, "", "")
		b := m.elect("b", m.lan.Full)
		m.expectLeader(t, 0, ip("b"))

		b.switchOff()
		m.around.Set(seeing(machine("c")))
		m.expectLeader(t, patience+time.Second, netip.Addr{})
		watchtest.Expect(t, &m.board, health.NoQuorum, "cannot reach a, b")
		m.elect("c", m.lan.Full)
		m.expectLeader(t, 0, ip("c"))
		watchtest.Expect(t, &m.board, "", "")
	})
}

func TestALeaderFromAStaleDiskIsNotFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMember(t)
		m.Membership.Assignment = voters("a", "d", "e")
		m.Membership.Assignment.ClusterEpoch.Generation = 7
		m.elect("a", m.lan.Full)
		watchtest.Run(t, m.Run)
		m.expectLeader(t, time.Minute, netip.Addr{})
		watchtest.Expect(t, &m.board, health.JoinFailed, "stale copy")
		if got := m.Assignment.Get(); got.ClusterID != "" {
			t.Errorf("it took %+v", got)
		}
	})
}

func TestOnlyTheFullTokenEndsAMembership(t *testing.T) {
	for refusal, want := range map[*rpc.Refusal]error{rpc.ErrDuplicate: rpc.ErrDuplicate, rpc.ErrRemoved: datadir.ErrLeaving, rpc.ErrForcedReset: rpc.ErrReset} {
		synctest.Test(t, func(t *testing.T) {
			m := newMember(t)
			m.elect("a", m.lan.Worker).refusal.Set(refusal)
			result := watchtest.Run(t, m.Run)
			watchtest.Pass(time.Minute)
			watchtest.Expect(t, &m.board, health.JoinFailed, "only a worker token")

			b := m.elect("b", m.lan.Full)
			b.refusal.Set(refusal)
			if err := <-result; !errors.Is(err, want) {
				t.Errorf("%v: it ended with %v", refusal, err)
			}
			if _, stored, _ := m.Home.RemovalFile().Load(); stored != (refusal == rpc.ErrRemoved) {
				t.Errorf("%v: it stored a removal: %t", refusal, stored)
			}
		})
	}
}

func TestARemovedNodeComesBackOnceTheClusterHasForgottenThat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMember(t)
		m.Removal = datadir.Removal{Cluster: "home", Fingerprint: datadir.Fingerprint(m.Seed), Erased: true}
		a := m.elect("a", m.lan.Full)
		a.refusal.Set(rpc.ErrRemoved)
		result := watchtest.Run(t, m.Run)
		if watchtest.Pass(time.Minute); !m.Contact.Get().Removed || len(result) > 0 {
			t.Fatalf("its contact is %+v, and it has ended: %t", m.Contact.Get(), len(result) > 0)
		}
		a.refusal.Set(nil)
		if err := <-result; !errors.Is(err, datadir.ErrReadmitted) {
			t.Errorf("it ended with %v", err)
		}
	})
}
