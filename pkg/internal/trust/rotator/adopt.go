package rotator

import (
	"maps"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// mostRemovals fit into one of etcd's transactions.
const mostRemovals = 100

// own is what the leader's disk says.
type own struct {
	pki.Standing
	stored datadir.Tokens
	// founded is true if its newest token is the one that the cluster was founded with, and ahead if the record's is one of its former.
	founded, ahead bool
	// restored is the epoch of the restore that has made its member of etcd, if one has.
	restored int64
}

// adopt returns the change by which the record comes up to the leader's own tokens. Those can be ahead of it after
// a theft, when the voters change over without etcd, and after a restore, which must not bring old keys back.
// A change that is full leaves the rest to the next.
func adopt(r datastore.Registry, o own) datastore.Change {
	trust := r.Trust
	s, change := trust.Rotation, datastore.Change{Cluster: r.Cluster, Trust: &trust}
	restored := o.restored > trust.Restored
	switch {
	case restored && o.founded:
		trust.Rotation, trust.Former = rotation.State{}, nil // The backup may be of a rotation that had only begun.
	case restored && s.Token == o.Token && s.Step == rotation.Done:
		trust.Rotation.Awaited = o.stored.Awaited // The backup's may have come and been stolen since.
	case restored && o.Phase < pki.Alone:
		awaited := everyNode(r, func(cluster.NodeID) bool { return true })
		maps.Copy(awaited, o.stored.Awaited)
		trust.Rotation = s.Begin(o.Standing, awaited)
	case len(o.stored.Confirmed) > 0 && s.Token != o.Token && trust.AfterTheft != o.Token && !restored:
		kept := func(id cluster.NodeID) bool { return slices.Contains(o.stored.Confirmed, id) }
		for _, record := range r.Nodes {
			if !kept(record.ID) && record.Leaving == nil {
				record.Leaving = &datastore.Tombstone{ID: record.ID, Name: record.Name}
				if change.Put = append(change.Put, record); isFull(change) {
					return change
				}
			}
		}
		trust.Rotation, trust.AfterTheft = s.Begin(o.Standing, everyNode(r, kept)), o.Token
	case restored, o.Phase == pki.Alone && !o.founded && (s.Token == "" || o.ahead):
		trust.Rotation = s.Begin(o.Standing, o.stored.Awaited)
	}
	trust.Restored = max(trust.Restored, o.restored)
	return change
}

func isFull(change datastore.Change) bool { return len(change.Put) == mostRemovals }

func everyNode(r datastore.Registry, kept func(cluster.NodeID) bool) wire.Awaited {
	awaited := wire.Awaited{}
	for _, record := range r.Nodes {
		if kept(record.ID) && record.Leaving == nil {
			awaited[record.ID] = record.Full
		}
	}
	return awaited
}

// withFormer adds the former tokens to a change that begins a rotation.
func withFormer(r datastore.Registry, change datastore.Change, sealed []byte) datastore.Change {
	if next := change.Trust.Rotation; next.Token != "" && (next.Token != r.Trust.Rotation.Token || next.Count != r.Trust.Rotation.Count) {
		change.Trust.Former = append(slices.Clone(r.Trust.Former[max(len(r.Trust.Former)-1, 0):]), sealed)
	}
	return change
}

// recall returns the change that shuts out again whom the record has forgotten. It spares
// the members of etcd: the operator has gone on from such a one with `nodeinit recover`.
func recall(r datastore.Registry, known cluster.Revocations, a wire.Assignment) datastore.Change {
	stored, trust := r.Revocations(), r.Trust
	trust.Cutoffs = stored.Merge(known).Holders
	change := datastore.Change{Cluster: r.Cluster, Trust: &trust}
	for _, id := range slices.Sorted(maps.Keys(known.Nodes)) {
		if _, member := a.MemberOn(id); member || stored.Removes(id) || len(change.Delete) == mostRemovals {
			continue
		}
		change.Cluster.Removed = append(slices.Clone(change.Cluster.Removed), datastore.Tombstone{ID: id, Name: known.Nodes[id]})
		if _, registered := r.Node(id); registered {
			change.Delete = append(change.Delete, id)
		}
	}
	return change
}
