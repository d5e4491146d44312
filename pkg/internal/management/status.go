package management

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// LeaderStatus returns rpc.ErrNotLeader while the node does not lead.
func (s *Server) LeaderStatus() (api.Status, error) {
	assignment, nodes, err := s.Leader.NodeStatuses()
	if err != nil {
		return api.Status{}, err
	}
	status := summarize(assignment, assignment.Name, nodes)
	status.Upgrade = describeRollout(s.Leader.Rollout())
	for _, describe := range s.Describe {
		describe(&status)
	}
	for i, node := range status.Nodes {
		status.Nodes[i].Order = s.Leader.OrderFor(cluster.NodeID(node.ID))
	}
	return status, nil
}

// ownView lists the machines that a node knows of without a leader: itself,
// those that it hears, and the members of etcd that it does not.
func ownView(self wire.PeerStatus, assignment wire.Assignment, around wire.Surroundings) []wire.PeerStatus {
	nodes := []wire.PeerStatus{self}
	add := func(node wire.PeerStatus) {
		if !slices.ContainsFunc(nodes, func(n wire.PeerStatus) bool { return n.ID == node.ID }) {
			nodes = append(nodes, node)
		}
	}
	for _, seen := range around.Statuses {
		if seen.Live() && (self.ClusterID == "" || seen.ClusterID == "" || seen.ClusterID == self.ClusterID) {
			add(seen)
		}
	}
	for _, member := range assignment.Members {
		report := wire.Report{ID: member.Node, Name: member.Name, Address: member.Address, ClusterID: assignment.ClusterID}
		add(wire.PeerStatus{Report: report, Full: true, LostAt: time.Now()})
	}
	return nodes
}

// summarize words nodes for the operator.
func summarize(assignment wire.Assignment, leader string, nodes []wire.PeerStatus) api.Status {
	status := api.Status{
		ClusterID: assignment.ClusterID,
		Epoch:     assignment.ClusterEpoch.Number,
		Leader:    leader,
		VIP:       api.VIP{Address: text(assignment.Settings.VIP)},
		DNS:       text(assignment.Settings.DNSAddress()),
	}
	for _, seen := range nodes {
		// A holder that has just died still looks live. Only the leader may hold.
		if seen.Live() && seen.Full && seen.HoldsVIP && (leader == "" || leader == seen.Name) {
			status.VIP.Holder = seen.Name
		}
		status.Nodes = append(status.Nodes, describe(assignment, seen))
	}
	slices.SortFunc(status.Nodes, func(a, b api.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return status
}

func describe(assignment wire.Assignment, seen wire.PeerStatus) api.Node {
	member, assigned := assignment.MemberOn(seen.ID)
	node := api.Node{
		Name: seen.Name, ID: string(seen.ID), Address: text(seen.Address), Arch: seen.Arch, Version: seen.Version,
		Boot: seen.Boot, Role: api.RoleWorker, Voter: assigned && !member.Learner, Conditions: []api.Condition{},
		MayVote: seen.Full && seen.Fitness.Role.MayVote(),
	}
	switch {
	case node.Voter:
		node.Role = api.RoleControlPlane
	case seen.ClusterID == "":
		node.Role = api.RolePending
	case seen.IsEdge():
		node.Role = api.RoleEdge
	}
	if !seen.Live() {
		node.Conditions = append(node.Conditions, api.Condition{
			Code:   string(health.NodeSilent),
			Cause:  "the node does not answer",
			Remedy: "Check its power and its cable. If it is gone for good, run `nodeinit node remove " + seen.Name + "`.",
		})
		return node
	}
	node.Ready = seen.Ready && (!node.Voter || seen.APIReady)
	for _, c := range seen.Conditions {
		node.Conditions = append(node.Conditions, api.Condition{Code: string(c.Code), Cause: c.Cause, Remedy: c.Remedy})
	}
	return node
}

func text(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}
