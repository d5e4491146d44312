package leader

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

func TestNewcomersInOneBatchDoNotShareAName(t *testing.T) {
	var batch []*queuedPlan
	for _, id := range []cluster.NodeID{"aaaaaaaa", "bbbbbbbb", "aaaaaaaa"} {
		batch = append(batch, &queuedPlan{plan: func(r datastore.Registry) datastore.Change {
			return admission.Admit(r, admission.Arrival{Report: wire.Report{ID: id, Hostname: "pi"}}, nil)
		}})
	}
	if put := inTurn(datastore.Registry{}, batch).Put; len(put) != 2 || put[0].Name != "pi" || put[1].Name != "pi-bbbb" {
		t.Errorf("got %+v", put)
	}
}

func TestNewsOfALargeClusterComesInRoundsAndIsNeverLost(t *testing.T) {
	for nodes, want := range map[int]uint64{5: 300, 1000: 4} {
		synctest.Test(t, func(t *testing.T) {
			term := new(Leader).newTerm(t.Context(), "a")
			term.snapshot.Set(snapshot{registry: datastore.Registry{Nodes: make([]datastore.NodeRecord, nodes)}})
			for i := range 300 {
				term.note(admission.Arrival{Report: wire.Report{ID: cluster.NodeID(strconv.Itoa(i))}})
				time.Sleep(10 * time.Millisecond)
			}
			if time.Sleep(time.Minute); term.news.Get() != want {
				t.Errorf("with %d nodes there were %d rounds", nodes, term.news.Get())
			}
		})
	}
}
