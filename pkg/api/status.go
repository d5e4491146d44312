// Package api is the operator's side of a node's management API.
package api

// Status is a cluster as one of its nodes sees it.
type Status struct {
	// ClusterID is empty before founding.
	ClusterID string `json:"clusterID"`
	// Leader is the node that leads etcd. Without one, the status holds only
	// what the node that answered can see for itself.
	Leader string `json:"leader"`
	VIP    VIP    `json:"vip"`
	// DNS is the address of the cluster's DNS Service.
	DNS   string `json:"dns"`
	Nodes []Node `json:"nodes"`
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
	Role    string `json:"role"`
	Voter   bool   `json:"voter"`
	// Ready is true when Kubernetes has the node as Ready and all its parts are up.
	Ready bool `json:"ready"`
	// Conditions are what is wrong, the most basic first.
	Conditions []Condition `json:"conditions"`
}

// Condition is one thing that is wrong with a node. Its code never changes.
type Condition struct {
	Code   string `json:"code"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}
