package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
)

// Cutoff voids the certificates that one holder has got so far, and none that it gets later.
type Cutoff struct {
	// Serial is the least that a certificate from a leader must have.
	Serial int64 `json:"serial"`
	// Time is for those that Kubernetes has signed, which have none. It is in seconds since 1970.
	Time int64 `json:"time,omitempty"`
}

// Revocations say who is shut out. They only grow, so any two can be merged.
type Revocations struct {
	// Holders are people, and nodes as NodeHolder has them.
	Holders map[string]Cutoff `json:"holders,omitempty"`
	// Nodes were removed, and had these names.
	Nodes map[NodeID]string `json:"nodes,omitempty"`
}

// ProxyHolder holds the certificates that the first release gave kube-proxy, which name no node.
const ProxyHolder = "system:kube-proxy"

// NodeHolder holds all of a node's certificates for Kubernetes.
func NodeHolder(name string) string { return "system:node:" + name }

// Voids reports whether a certificate from a leader is no longer good.
func (r Revocations) Voids(holder string, serial int64) bool {
	return serial < r.Holders[holder].Serial
}

// Removes reports whether a node is out of the cluster.
func (r Revocations) Removes(id NodeID) bool {
	_, removed := r.Nodes[id]
	return removed
}

// IsZero reports whether nobody is shut out.
func (r Revocations) IsZero() bool { return len(r.Holders)+len(r.Nodes) == 0 }

// Merge returns those of both.
func (r Revocations) Merge(other Revocations) Revocations {
	merged := Revocations{Holders: maps.Clone(r.Holders), Nodes: maps.Clone(r.Nodes)}
	for holder, cutoff := range other.Holders {
		if merged.Holders == nil {
			merged.Holders = map[string]Cutoff{}
		}
		had := merged.Holders[holder]
		merged.Holders[holder] = Cutoff{Serial: max(had.Serial, cutoff.Serial), Time: max(had.Time, cutoff.Time)}
	}
	for id, name := range other.Nodes {
		if merged.Nodes == nil {
			merged.Nodes = map[NodeID]string{}
		}
		merged.Nodes[id] = cmp.Or(merged.Nodes[id], name)
	}
	return merged
}

// Covers reports whether the others would add nothing.
func (r Revocations) Covers(other Revocations) bool {
	merged := r.Merge(other)
	return maps.Equal(merged.Holders, r.Holders) && len(merged.Nodes) == len(r.Nodes)
}

// Digest tells one set from another.
func (r Revocations) Digest() string {
	if r.IsZero() {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, r.Holders, r.Nodes))) // fmt sorts a map.
}
