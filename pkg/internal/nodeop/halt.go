package nodeop

import (
	"slices"
	"time"
)

// workersWithin is beyond the ten minutes that a machine gives its pods.
const workersWithin = 12 * time.Minute

// Halted returns the queue with a Halt for each of the nodes. It takes the place of their other orders.
func (q Queue) Halted(id int64, nodes []Node) Queue {
	for i, n := range nodes {
		// IDs are otherwise etcd's revisions, so these cannot collide with a later order's.
		q = q.Add(Op{ID: -(id<<16 + int64(i)), Node: n.ID, Kind: Halt, Boot: n.Boot})
	}
	return q
}

// halt needs no turn, no drain and no quorum, since nothing is to stay. The voters go last, so that
// the pods of the others can use the API and DNS as they stop, and together, so that all hear of it.
func halt(op *Op, n Node, q Queue, v View) (waiting string) {
	switch {
	// An order that a power cut has overtaken must not switch the cluster off again.
	case !n.Live || n.Boot != "" && n.Boot != op.Boot:
		op.Stage = ""
	case op.Stage == Down:
	case n.Voter && v.InStage[op.ID] < workersWithin:
		if i := slices.IndexFunc(q, func(other Op) bool {
			worker := v.node(other.Node)
			return other.Kind == Halt && other.Stage != "" && other.Stage != Failed && !worker.Voter && worker.Live
		}); i >= 0 {
			return v.node(q[i].Node).Name + " is still stopping its pods"
		}
		fallthrough
	default:
		op.Stage, op.EndBoot = Down, op.Boot
	}
	return ""
}
