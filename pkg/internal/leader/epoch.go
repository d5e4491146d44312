package leader

import (
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// beginEpoch returns the change by which rebuilt data becomes the cluster's future.
func beginEpoch(registry datastore.Registry, self wire.Report) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	rebirth := self.LocalMember.Rebirth
	if rebirth.Epoch == 0 || registry.Cluster.RebornOn == self.LocalMember.PeerName {
		return change
	}
	var nodes []rollout.Node
	for _, record := range registry.Nodes {
		nodes = append(nodes, snapshot{}.recorded(record))
	}
	change.Cluster.Rollout = registry.Cluster.Rollout.Reborn(self.Slots.Running.Release, nodes)
	change.Cluster.Queue = registry.Cluster.Queue.Unfinished() // Nobody expects another order from the time of a backup.
	epoch := &change.Cluster.ClusterEpoch
	change.Cluster.RebornOn, epoch.Number = self.LocalMember.PeerName, max(rebirth.Epoch, epoch.Number+1)
	if rebirth.Replaces != "" && rebirth.Replaces != registry.Cluster.ID && !slices.Contains(epoch.Replaces, rebirth.Replaces) {
		epoch.Replaces = append(slices.Clone(epoch.Replaces), rebirth.Replaces)
	}
	change.Cluster.Removed = slices.DeleteFunc(slices.Clone(registry.Cluster.Removed), func(t datastore.Tombstone) bool { return t.ID == self.ID })
	for _, record := range registry.Nodes {
		// The registry does not say who voted, but it can only have been these. etcd bounds a transaction.
		if rebirth.FromBackup && record.Full && record.Fitness.Role.MayVote() && len(change.Put) < 100 {
			record.Vacant = true
			change.Put = append(change.Put, record)
		}
	}
	return change
}
