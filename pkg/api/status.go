// Package api is the operator's side of a node's management API.
package api

import "slices"

// Status is a cluster as one of its nodes sees it.
type Status struct {
	// ClusterID is empty before founding.
	ClusterID string `json:"clusterID"`
	// Number grows with each restore or recovery. It is zero before the first.
	Epoch int64 `json:"epoch"`
	// Leader is the node that leads etcd. Without one, the status holds only
	// what the node that answered can see for itself.
	Leader string `json:"leader"`
	VIP    VIP    `json:"vip"`
	// DNS is the address of the cluster's DNS Service.
	DNS   string `json:"dns"`
	Nodes []Node `json:"nodes"`
	// Upgrade is the last change of release. It is nil before the first, and without a leader.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// Config is nil without a leader.
	Config *Config `json:"config,omitempty"`
	// Rotation is the last one. It is nil before the first, and without a leader.
	Rotation *Rotation `json:"rotation,omitempty"`
	// Uncopied is the data that would be lost with its machine. It is empty without a leader.
	Uncopied []Uncopied `json:"uncopied,omitempty"`
	// Mirrors is empty without a leader.
	Mirrors []Mirror `json:"mirrors,omitempty"`
	// Newcomers have booted from the network, and are no nodes yet.
	Newcomers []Newcomer `json:"newcomers,omitempty"`
}

// VIP is the cluster's virtual address, and the name of the node that answers for it.
type VIP struct {
	Address string `json:"address"`
	Holder  string `json:"holder"`
}

// The roles that a node can have.
const (
	RoleControlPlane = "control-plane"
	RoleWorker       = "worker"
	// RoleEdge is a worker at another site. Its address is one that only a Client reaches, after it has asked for the status.
	RoleEdge = "edge"
	// RolePending is a machine that belongs to no cluster yet.
	RolePending = "pending"
)

// Node is one machine.
type Node struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	Address string `json:"address"`
	Arch    string `json:"arch"`
	Version string `json:"version"`
	// Boot is new each time that the machine starts, and empty while it is silent.
	Boot  string `json:"boot"`
	Role  string `json:"role"`
	Voter bool   `json:"voter"`
	// MayVote is true if the node's token and role would let it.
	MayVote bool `json:"mayVote"`
	// Ready is true when Kubernetes has the node as Ready and all its parts are up.
	Ready bool `json:"ready"`
	// Behind is true while the node lacks a change to the configuration.
	Behind bool `json:"behind,omitempty"`
	// Conditions are what is wrong, the most basic first.
	Conditions []Condition `json:"conditions"`
	// Order is the operator's order that is under way for the node, if there is one.
	Order *Order `json:"order,omitempty"`
}

// Order is how far an order for a node is.
type Order struct {
	Action NodeAction `json:"action"`
	// Stage is waiting, draining, down or uncordoning.
	Stage string `json:"stage"`
	// Waiting is what is in its way.
	Waiting string `json:"waiting,omitempty"`
	// ForAll is true of the node's part in a shutdown of the whole cluster.
	ForAll bool `json:"forAll,omitempty"`
	// Overdue is true once it has been at one stage for a quarter of an hour.
	Overdue bool `json:"overdue,omitempty"`
}

// Condition is one thing that is wrong with a node. Its code never changes.
type Condition struct {
	Code   string `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

// Node returns the node that has a name.
func (s Status) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i], true
	}
	return Node{}, false
}

// Has reports whether the node has the condition with a code.
func (n Node) Has(code string) bool {
	return slices.ContainsFunc(n.Conditions, func(c Condition) bool { return c.Code == code })
}
