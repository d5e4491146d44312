package spare

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics/metricstest"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// clusterOf has a machine for each word, named a, b and so on.
func clusterOf(controlPlanes int, states string) (r datastore.Registry, nodes []wire.PeerStatus) {
	r.Cluster.Settings.ControlPlanes = controlPlanes
	for i, state := range strings.Fields(states) {
		name := string(rune('a' + i))
		record := datastore.NodeRecord{ID: cluster.NodeID(name)}
		node := wire.PeerStatus{Report: wire.Report{ID: record.ID, Name: name, Fitness: cluster.Fitness{Role: cluster.RoleAuto}}, Full: true}
		if state != "up" && state != "worker" && state != "full" {
			node.LostAt = time.Unix(1, 0)
		}
		switch state {
		case "worker":
			node.Fitness.Role = cluster.RoleWorker
		case "full":
			node.Conditions = []health.Condition{{Code: health.DiskFull}}
		case "rebooting":
			r.Cluster.Queue = append(r.Cluster.Queue, nodeop.Op{Node: record.ID, Kind: nodeop.Reboot, Stage: nodeop.Down})
		case "halting":
			r.Cluster.Queue = append(r.Cluster.Queue, nodeop.Op{Node: record.ID, Kind: nodeop.Halt, Stage: nodeop.Waiting})
		case "leaving":
			record.Leaving = &datastore.Tombstone{}
		case "vacant":
			record.Vacant = true
		}
		r.Nodes, nodes = append(r.Nodes, record), append(nodes, node)
	}
	return r, nodes
}

func TestWhenThereIsNoSpare(t *testing.T) {
	for _, c := range []struct {
		controlPlanes int
		states        string
		spares        int
		without       string
	}{
		{3, "up up up", 0, ""},
		{3, "up up dead", 0, ""},
		{3, "up up dead worker", 0, ""},
		{3, "up up up up", 1, ""},
		{3, "up dead up up", 0, "b"},
		{3, "up up up full", 0, "d"},
		{3, "up up up up dead", 1, ""},
		{3, "up up up dead dead", 0, "d, e"},
		{3, "up up up rebooting", 1, ""},
		{3, "up up dead halting", 1, ""},
		{3, "up up up leaving", 0, ""},
		{3, "up up up vacant", 0, ""},
		{5, "up up up dead", 0, "d"},
		{5, "up up up up dead", 0, ""},
		{3, "up dead", 0, ""},
		{1, "up up dead", 0, ""},
	} {
		got := countMachines(clusterOf(c.controlPlanes, c.states))
		cause := got.condition().Cause
		if got.spares() != c.spares || (cause == "") != (c.without == "") || cause != "" && !strings.HasPrefix(cause, "without "+c.without+", no") {
			t.Errorf("%d of %q: %d spares, and %q", c.controlPlanes, c.states, got.spares(), cause)
		}
	}
}

type fakeTerm struct{ watch.Value[string] }

func (f *fakeTerm) Registry() datastore.Registry {
	r, _ := clusterOf(3, f.Get())
	return r
}

func (f *fakeTerm) NodeStatuses(datastore.Registry) []wire.PeerStatus {
	_, nodes := clusterOf(3, f.Get())
	return nodes
}

func TestANewLeaderWaitsAndABootLoopIsOneWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var board health.Board
		var term fakeTerm
		w := &watcher{health: board.Reporter()}
		ctx, endTerm := context.WithCancel(t.Context())
		defer endTerm()
		term.Set("up dead dead dead")
		watchtest.Run(t, func(context.Context) error { return w.run(ctx, &term) })
		expect := func(states string, after time.Duration, code health.Code) {
			t.Helper()
			term.Set(states)
			watchtest.Pass(after)
			watchtest.Expect(t, &board, code, "")
		}
		expect("up dead dead dead", settleTime-time.Second, "")
		expect("up up up up", checkPeriod, "")
		metricstest.Expect(t, w.metrics, "spare_voters 1")
		expect("up up up dead", checkPeriod, health.NoSpare)
		expect("up up up up", settleTime/2, health.NoSpare)
		expect("up up up up", settleTime, "")
		expect("up up up dead", checkPeriod, health.NoSpare)
		metricstest.Expect(t, w.metrics, "spare_voters 0")
		endTerm()
		expect("up up up dead", 0, "")
		metricstest.Expect(t, w.metrics)
	})
}
