package leader

import (
	"testing"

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
