package cluster

import "cmp"

// Lineage orders the states of one cluster. A node follows no leader that is
// behind what it has seen, which fences stale disks and the voters of before a restore.
type Lineage struct {
	// Epoch grows with each restore or recovery.
	Epoch int64 `json:"epoch,omitempty"`
	// Generation grows with each change to etcd's members.
	Generation int64 `json:"generation,omitempty"`
	// Replaces are the IDs of clusters that a restore took the machines of.
	Replaces []string `json:"replaces,omitempty"`
}

// Compare is positive if this one is the later.
func (l Lineage) Compare(other Lineage) int {
	return cmp.Or(cmp.Compare(l.Epoch, other.Epoch), cmp.Compare(l.Generation, other.Generation))
}
