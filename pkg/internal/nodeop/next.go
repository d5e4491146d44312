package nodeop

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// DrainTimeout is how long disruption budgets may hold a drain back.
	DrainTimeout = 5 * time.Minute
	// turnTimeout is how long a node that does not come back keeps others waiting.
	turnTimeout = 10 * time.Minute
	// waitTimeout keeps an order from being carried out when nobody expects it any more.
	waitTimeout = 30 * time.Minute
	failureKept = 5 * time.Minute
)

// Step is what the leader is to do.
type Step struct {
	// Queue is to be stored.
	Queue Queue
	// Waiting says, by Op, what is in its way.
	Waiting map[int64]string
	// Busy says why an upgrade must not begin to drain a node or take it down, if there is a reason.
	Busy string
}

// Next moves each operation on as far as it may go now.
func Next(q Queue, v View) Step {
	step := Step{Queue: slices.Clone(q), Waiting: map[int64]string{}}
	for i := range step.Queue {
		if waiting := advance(&step.Queue[i], step.Queue, v); waiting != "" {
			step.Waiting[step.Queue[i].ID] = waiting
		}
	}
	step.Queue = step.Queue.compact()
	for _, op := range step.Queue {
		if op.Stage == Waiting || op.hasTurn(v) {
			step.Busy = fmt.Sprintf("the %s of %s comes first", op.Kind.noun(), v.node(op.Node).Name)
			break
		}
	}
	return step
}

func advance(op *Op, q Queue, v View) (waiting string) {
	n := v.node(op.Node)
	obstacle, tried := v.Chores[op.ID]
	switch {
	case op.Stage == Failed:
		if v.InStage[op.ID] > failureKept {
			op.Stage = ""
		}
	case op.Kind == Halt:
		return halt(op, n, q, v)
	case op.Renames() && n.ID != "" && (!tried || obstacle != nil):
		return fmt.Sprint("its Node and its volumes have yet to follow: ", cmp.Or(obstacle, errors.New("that comes next")))
	case n.ID == "" && (op.Stage == Waiting || op.Stage == Draining):
		op.Stage, op.Failure = Failed, "the node has left the cluster meanwhile"
	case n.ID == "" || op.Stage == Uncordoning && tried && obstacle == nil:
		if op.Stage = ""; op.Failure != "" {
			op.Stage = Failed
		}
	case op.Stage == Uncordoning && obstacle != nil:
		return obstacle.Error()
	case op.Stage == Down && !op.Kind.Removes() && n.Ready && n.Boot != op.EndBoot:
		op.Stage = Uncordoning
	case n.Live && n.Boot == "" && (op.Stage == Waiting || op.Stage == Draining):
		return "a new leader has yet to hear from it"
	case op.Stage == Waiting:
		return begin(op, n, q, v)
	case op.Stage == Draining:
		return drain(op, n, q, v)
	}
	return ""
}

func begin(op *Op, n Node, q Queue, v View) (waiting string) {
	// A silent machine is down already, and may be the very one that the others wait for.
	if ahead := aheadOf(*op, q, v); ahead != "" && n.Live {
		if v.InStage[op.ID] > waitTimeout {
			op.fail(fmt.Sprintf("%s stays, because %s did not end; `nodeinit status` says why", n.Name, ahead))
		}
		return ahead + " comes first"
	}
	switch err := check(*op, q, v); {
	case err != nil:
		op.fail(err.Error())
	case op.awaitsCopy(v):
		return awaitCopy(op, n, v)
	case op.NoDrain || !n.Live:
		op.goDown(n)
	default:
		op.Stage = Draining
	}
	return ""
}

func drain(op *Op, n Node, q Queue, v View) (waiting string) {
	obstacle, tried := v.Chores[op.ID]
	// A drain takes a while, and another voter may have failed meanwhile.
	switch err := check(*op, q, v); {
	case err != nil:
		op.fail(err.Error())
	case op.awaitsCopy(v):
		return awaitCopy(op, n, v)
	case !n.Live || tried && obstacle == nil: // Pods on a silent node never finish stopping.
		op.goDown(n)
	case tried && v.InStage[op.ID] > DrainTimeout:
		op.fail(fmt.Sprintf("%s stays, because it could not be drained (--no-drain skips that): %v", n.Name, obstacle))
	case tried:
		return obstacle.Error()
	}
	return ""
}

func (op Op) awaitsCopy(v View) bool { return !op.Force && v.Duties[op.Node].LastCopy != "" }

// awaitCopy waits only for a copy that is on its way.
func awaitCopy(op *Op, n Node, v View) (waiting string) {
	duties := v.Duties[n.ID]
	if duties.Passing && v.InStage[op.ID] <= waitTimeout {
		return duties.Obstacle(n.Name)
	}
	op.fail(duties.Obstacle(n.Name))
	return ""
}

func (op *Op) goDown(n Node) {
	if op.Stage = Down; !op.Kind.Removes() {
		op.EndBoot = n.Boot
	}
}

func (op Op) hasTurn(v View) bool {
	if n := v.node(op.Node); op.Kind == Shutdown && op.Stage == Down && !n.Live {
		return false // It may stay off for long, and counts against the quorum like any other that is.
	}
	return op.Stage == Draining || (op.Stage == Down || op.Stage == Uncordoning) && v.InStage[op.ID] <= turnTimeout
}

// aheadOf names what has the turn, if anything has.
func aheadOf(op Op, q Queue, v View) string {
	for _, other := range q {
		if other.ID != op.ID && other.hasTurn(v) {
			return fmt.Sprintf("the %s of %s", other.Kind.noun(), v.node(other.Node).Name)
		}
	}
	if i := slices.IndexFunc(v.Nodes, func(n Node) bool { return n.Upgrading }); i >= 0 {
		return "the upgrade of " + v.Nodes[i].Name
	}
	return ""
}

func (k Kind) noun() string {
	if k == Remove {
		return "removal"
	}
	return string(k.Command())
}

// Command is the operator's word for it.
func (k Kind) Command() Kind {
	if k == Halt {
		return Shutdown
	}
	return k
}
