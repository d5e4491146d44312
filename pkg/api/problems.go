package api

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

// Problem is one cause, with the conditions that follow from it.
type Problem struct {
	// Key stays the same for as long as the problem lasts, whichever node leads.
	Key string `json:"key"`
	// Nodes are the names of those that have it. It is empty for what is about the whole cluster.
	Nodes []string `json:"nodes,omitempty"`
	Condition
	Consequences []Problem `json:"consequences,omitempty"`
	// Planned is true while an order, an upgrade or a catch-up accounts for it, and Off if that order keeps the node switched off.
	Planned bool `json:"planned,omitempty"`
	Off     bool `json:"off,omitempty"`
}

// maxConditions is more than a node has. One with a worker token could otherwise crowd out what the others say.
const maxConditions = 16

var (
	// ofCluster are found by whoever leads, and are not about that node.
	ofCluster = []health.Code{
		health.VoterDown, health.VotersStuck, health.NoSpare, health.EtcdFull, health.EtcdDiverged, health.UpgradeHalted, health.RolesUnbound,
		health.ManifestFailing, health.ChartFailing, health.VolumeLost, health.MirrorDegraded, health.MirrorUnavailable, health.BackupOld, health.NotifyFailing,
	}
	// shared are one matter wherever they show, or pass from node to node with the lead.
	shared = []health.Code{
		health.NoQuorum, health.VIPInUse, health.VIPUnusable, health.AddressInUse, health.TwoClusters, health.RotationStuck,
		health.ImportMissing, health.PullFailing, health.APIUnreachable, health.WaitingForMachines,
	}
	// ofParts are shared too, but stand for many matters. A cause begins with the matter.
	ofParts = []health.Code{health.AddonFailing, health.ConfigFailed, health.SettingRefused}
	// afterLoss follow from a node that is down, if their cause names it.
	afterLoss = []health.Code{health.VoterDown, health.VotersStuck, health.MirrorDegraded}
	// afterDeath do too. But whoever has switched a node off has not asked for them.
	afterDeath = []health.Code{health.MirrorUnavailable, health.BackupFailing, health.RotationStuck, health.UpgradeHalted}
)

// Problems gathers the nodes' conditions by their causes.
func (s Status) Problems() []Problem {
	var all []Problem
	var down []Node
	index := map[string]int{}
	for _, node := range s.Nodes {
		for _, c := range node.Conditions[:min(len(node.Conditions), maxConditions)] {
			key := problemKey(node, c)
			// Beside a leader, it is only this node that has none.
			whole := slices.Contains(ofCluster, health.Code(c.Code)) || c.Code == string(health.NoQuorum) && s.Leader == ""
			if _, known := index[key]; !known {
				index[key], all = len(all), append(all, Problem{Key: key, Condition: c, Planned: true})
			}
			p := &all[index[key]]
			if whole {
				p.Planned = c.Code == string(health.MirrorDegraded) && !slices.ContainsFunc(s.Mirrors, func(m Mirror) bool { return m.State == MirrorOneCopy })
			} else if !slices.Contains(p.Nodes, node.Name) {
				p.Nodes, p.Planned = append(p.Nodes, node.Name), p.Planned && s.accountsFor(node, c)
				p.Off = p.Planned && node.IsOff()
			}
		}
		if rootOf(node) != "" {
			down = append(down, node)
		}
	}
	causeOf := func(i int) (int, bool) {
		cause, known := index[s.causeKey(all[i], down)]
		return cause, known && cause != i
	}
	var roots []int
	for i := range all {
		root := i
		for steps := 0; steps < len(all); steps++ {
			cause, follows := causeOf(root)
			if !follows {
				break
			}
			root = cause
		}
		if root == i {
			roots = append(roots, i)
		} else {
			all[root].Consequences = append(all[root].Consequences, all[i])
		}
	}
	problems := make([]Problem, len(roots))
	for i, root := range roots {
		problems[i] = all[root]
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.rank(), b.rank()) })
	return problems
}

func problemKey(node Node, c Condition) string {
	switch code := health.Code(c.Code); {
	case slices.Contains(ofCluster, code) || slices.Contains(shared, code):
		return c.Code
	case code == health.BackupFailing:
		// Volumes and objects are two matters. The rest of the cause names only the first that fails.
		return fmt.Sprintf("%s %.11s", c.Code, c.Cause)
	case slices.Contains(ofParts, code):
		return fmt.Sprintf("%s %.100s", c.Code, c.Cause[:strings.IndexAny(c.Cause+":", ":,")])
	}
	return fmt.Sprintf("%.40s %s", c.Code, node.ID)
}

// Stops reports whether the problem keeps a node, or the whole cluster, from working.
func (c Condition) Stops() bool {
	code := health.Code(c.Code)
	return code == health.NodeSilent || code == health.DiskFull || code.Blocks()
}

func (p Problem) rank() int {
	switch {
	case p.Planned:
		return 3
	case p.Code == string(health.NoQuorum):
		return 0
	case p.Stops():
		return 1
	}
	return 2
}

// rootOf returns the key of what has a node down. Its conditions have the most basic first.
func rootOf(node Node) string {
	if i := slices.IndexFunc(node.Conditions, Condition.Stops); i >= 0 {
		return problemKey(node, node.Conditions[i])
	}
	return ""
}

// causeKey names the problem that another follows from, if the cluster has that one.
func (s Status) causeKey(p Problem, down []Node) string {
	code := health.Code(p.Code)
	if i := slices.IndexFunc(down, func(n Node) bool {
		follows := slices.Contains(afterLoss, code) || slices.Contains(afterDeath, code) && !n.IsOff()
		return follows && mentions(p.Cause, n.Name) || code == health.NoSpare && n.MayVote
	}); i >= 0 {
		return rootOf(down[i])
	}
	switch {
	case code == health.BackupOld:
		return problemKey(Node{}, Condition{Code: string(health.BackupFailing), Cause: "cannot back up"})
	case code == health.APIUnreachable:
		if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Voter && n.Has(string(health.APIServerNotReady)) }); i >= 0 {
			return problemKey(s.Nodes[i], Condition{Code: string(health.APIServerNotReady)})
		}
	case code == health.NodeSilent && s.Leader == "":
		return string(health.NoQuorum)
	case code == health.NodeSilent || len(p.Nodes) != 1:
	case code == health.DiskFilling:
		node, _ := s.Node(p.Nodes[0])
		return problemKey(node, Condition{Code: string(health.DiskFull)})
	case code.Blocks() || code == health.APIServerNotReady:
		// A voter finds its own API server unreachable too, and that is no cause.
		if node, _ := s.Node(p.Nodes[0]); rootOf(node) != string(health.APIUnreachable) {
			return rootOf(node)
		}
	}
	return ""
}

func mentions(cause, name string) bool {
	return slices.Contains(strings.FieldsFunc(cause, func(r rune) bool { return strings.ContainsRune(" ,;:()'", r) }), name)
}

// accountsFor reports whether a condition is what an order or an upgrade is expected to bring about.
func (s Status) accountsFor(node Node, c Condition) bool {
	code := health.Code(c.Code)
	if code != health.NodeSilent && code != health.APIServerNotReady && !code.Blocks() {
		return false
	}
	if order := node.Order; order != nil && order.Stage == "down" {
		return order.Action == Shutdown && node.isSilent() || !order.Overdue
	}
	// In a shutdown of all, a machine's order ends once it is off, and the leader's comes last.
	if leader, _ := s.Node(s.Leader); leader.Order != nil && leader.Order.ForAll {
		return true
	}
	return s.Upgrade != nil && slices.ContainsFunc(s.Upgrade.Nodes, func(n NodeUpgrade) bool {
		return n.Name == node.Name && (n.Step == "rebooting" || n.Step == "trial" || code == health.VersionTooOld && n.Step != "failed")
	})
}

// IsOff reports whether the node has been switched off by an order.
func (n Node) IsOff() bool {
	return n.isSilent() && n.Order != nil && n.Order.Action == Shutdown && n.Order.Stage == "down"
}
