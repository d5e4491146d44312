package leader

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

// withCluster runs a test on the voters a, b and c, and the spare d.
func withCluster(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := found(t, "b", "c", "d")
		w.expect(0, "add:b add:c promote:b promote:c")
		test(t, w)
	})
}

type orderFunc = func(context.Context, rpc.Caller, wire.NodeOrder) (struct{}, error)

// order returns once the leader has taken the order in.
func (w *world) order(give orderFunc, order wire.NodeOrder) <-chan error {
	defer synctest.Wait()
	return watchtest.Run(w.t, func(ctx context.Context) error {
		_, err := give(ctx, rpc.Caller{}, order)
		return err
	})
}

// reelect ends the term, and with it all that is not in etcd.
func (w *world) reelect() {
	w.status.Set(datastore.Status{Member: 'a'})
	watchtest.Pass(time.Second)
	w.status.Set(datastore.Status{Member: 'a', Leader: 'a'})
}

func expectError(t *testing.T, result <-chan error, want string) {
	t.Helper()
	if err := <-result; (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func TestAClusterAtRestWritesNothingEvenAcrossAnElection(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		before, _ := w.Revision(t.Context())
		w.expect(5*time.Minute, "")
		w.reelect()
		w.expect(time.Minute, "")
		if after, _ := w.Revision(t.Context()); after != before || w.labelled() != "abc" {
			t.Errorf("it wrote %d times, and the control plane is %s", after-before, w.labelled())
		}
		watchtest.Expect(t, &w.board, "", "")
	})
}

func TestADeadVoterIsReplacedOnlyAfterItsTime(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		w.switchOff("b")
		w.expect(replaceAfter-10*time.Second, "")
		w.switchOn("b")
		w.expect(time.Minute, "")

		w.switchOff("b")
		w.expect(replaceAfter-10*time.Second, "")
		watchtest.Expect(t, &w.board, health.VoterDown, "b")
		w.expect(20*time.Second, "remove:b add:d promote:d")
		if got := w.labelled(); got != "acd" {
			t.Errorf("the control plane is %s", got)
		}
	})
}

func TestAVoterWithDamagedDataSyncsAgain(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		w.switchOff("d")
		w.switchOff("c")
		w.expect(time.Minute, "")
		w.locked("", func() { w.damaged = "c" })
		w.switchOn("c")
		if got := w.eventsAfter(5 * time.Minute); got != "remove:c add:c promote:c" {
			t.Errorf("got %q", got)
		}
	})
}

func TestRebootsTakeTurnsAndOutlastTheTerm(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		first := w.order(w.leader.Reboot, wire.NodeOrder{Name: "b"})
		second := w.order(w.leader.Reboot, wire.NodeOrder{Name: "c"})
		expectError(t, first, "")
		w.expect(5*time.Second, "drain:b down:b")
		w.reelect()
		expectError(t, second, "the leader changed")
		w.expect(2*time.Minute, "up:b uncordon:b drain:c down:c up:c uncordon:c")
	})
}

func TestNoVoterRebootsWhileAnotherIsDown(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		w.switchOff("b")
		expectError(t, w.order(w.leader.Reboot, wire.NodeOrder{Name: "c"}), "quorum")
		w.expect(time.Minute, "")
	})
}

func TestADrainThatDoesNotEndIsUndone(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		w.locked("", func() { w.budget = errors.New("the budget of db allows no eviction") })
		began := time.Now()
		expectError(t, w.order(w.leader.Remove, wire.NodeOrder{Name: "d"}), "the budget of db")
		if waited := time.Since(began); waited < nodeop.DrainTimeout {
			t.Errorf("it gave up after %s", waited)
		}
		w.expect(time.Minute, "drain:d uncordon:d")

		ctx, hangUp := context.WithTimeout(t.Context(), time.Minute)
		defer hangUp()
		if _, err := w.leader.Reboot(ctx, rpc.Caller{}, wire.NodeOrder{Name: "d"}); err == nil {
			t.Error("an order that was withdrawn has succeeded")
		}
		synctest.Wait()
		w.locked("", func() { w.budget = nil })
		w.expect(time.Minute, "drain:d uncordon:d")
	})
}

func TestARemovedVoterLeavesEtcdBeforeItIsToldAndStaysOut(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		w.locked("", func() { w.claims = map[string][]string{"b": {"default/db"}} })
		expectError(t, w.order(w.leader.Remove, wire.NodeOrder{Name: "b", Reset: true}), "default/db")
		w.expect(time.Minute, "")

		expectError(t, w.order(w.leader.Remove, wire.NodeOrder{Name: "b"}), "")
		if got := w.eventsAfter(time.Minute); !strings.HasPrefix(got, "drain:b remove:b ") || !strings.Contains(got, "delete:b") || w.labelled() != "acd" {
			t.Errorf("got %q, and the control plane is %s", got, w.labelled())
		}
		w.reelect()
		w.expect(time.Minute, "")
		w.locked("", func() {
			if !errors.Is(w.refused["b"], rpc.ErrRemoved) {
				t.Errorf("it is told %v", w.refused["b"])
			}
		})
	})
}

func TestALeaderThatMeetsALaterStateOfItsClusterStandsDown(t *testing.T) {
	withCluster(t, func(t *testing.T, w *world) {
		registry, _ := w.Load(t.Context())
		later := func(s *wire.PeerStatus) { s.ClusterID, s.ClusterEpoch.Number = registry.Cluster.ID, 9 }
		w.around.Set(wiretest.Seeing(machine("z", later, wiretest.WorkerToken)))
		if watchtest.Pass(time.Minute); w.leader.Stale.Get().Witness != "" {
			t.Error("it takes a worker's word")
		}
		w.around.Set(wiretest.Seeing(machine("z", later)))
		if watchtest.Pass(0); w.leader.Stale.Get().Witness != "z" {
			t.Errorf("got %+v", w.leader.Stale.Get())
		}
	})
}
