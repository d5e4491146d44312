package nodeop

import (
	"fmt"
	"slices"
	"strings"
)

// check says why a node must not go down now.
func check(op Op, q Queue, v View) error {
	n := v.node(op.Node)
	var voters int
	var away []string
	for _, other := range v.Nodes {
		if !other.Voter {
			continue
		}
		voters++
		if other.ID != n.ID && (!other.EtcdUp || other.Leaving || other.Upgrading || q.takesDown(other)) {
			away = append(away, other.Name)
		}
	}
	staying := voters - 1 - len(away)

	switch {
	case !op.Kind.Removes() && !n.Live:
		return fmt.Errorf("%s does not answer, so it cannot be told to %s", n.Name, map[bool]string{false: "reboot", true: "shut down"}[op.Kind.PowersOff()])
	case !op.Kind.Removes() && n.Leaving:
		return fmt.Errorf("%s is being removed", n.Name)
	case !n.Voter || voters == 1 && !op.Kind.Removes() && op.Force:
		return nil
	case voters == 1 && !op.Kind.Removes():
		return fmt.Errorf("%s is the only voter, so the cluster would be without its quorum until it is back; add --force to accept that", n.Name)
	case voters == 1 && !slices.ContainsFunc(v.Nodes, func(heir Node) bool { return heir.ID != n.ID && heir.Live && heir.MayVote }):
		return fmt.Errorf("%s is the only voter, so the cluster would lose its quorum; add a machine that may vote first", n.Name)
	case voters == 1:
		return nil
	case !op.Kind.Removes() && staying > voters/2, op.Kind.Removes() && staying > (voters-1)/2:
		return nil
	case len(away) == 0:
		return fmt.Errorf("without %s the cluster would lose its quorum; add a machine first", n.Name)
	}
	return fmt.Errorf("without %s the cluster would lose its quorum; bring back %s first", n.Name, strings.Join(away, " and "))
}

// takesDown is also true of a reboot that a later order has replaced: the machine may be stopping its pods for it.
func (q Queue) takesDown(n Node) bool {
	return slices.ContainsFunc(q, func(op Op) bool {
		return op.Node == n.ID && (op.Stage == Down || op.EndBoot != "" && op.EndBoot == n.Boot)
	})
}
