// Package admission decides which machines the leader registers, and under which name.
package admission

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Arrival is a node that checks in. Only its ID, Full and Token are proven.
type Arrival struct {
	wire.Report
	Full  bool
	Token pki.TokenID
}

// These bound what holders of a worker token can put into etcd.
const (
	maxNodes       = 5000
	maxDescription = 2048
)

// Check refuses what must not get into the registry.
func (a Arrival) Check(registry datastore.Registry) error {
	if i := slices.IndexFunc(registry.Cluster.Removed, func(t datastore.Tombstone) bool { return t.ID == a.ID }); i >= 0 {
		switch tombstone := registry.Cluster.Removed[i]; {
		case tombstone.Reset && tombstone.Force:
			return rpc.ErrForcedReset
		case tombstone.Reset:
			return rpc.ErrReset
		}
		return rpc.ErrRemoved
	}
	_, known := registry.Node(a.ID)
	_, awaited := registry.Trust.Rotation.Awaited[a.ID]
	ours := StateOf(registry)
	switch {
	case a.Outdates(ours):
		return rpc.BadRequest("the node has seen a later state of the cluster than this leader has, so the leader runs from a stale copy of a disk")
	case !known && !awaited && registry.Trust.Rotation.Token != "" && a.Token != registry.Trust.Rotation.Token:
		return rpc.BadRequest("the cluster has replaced the token of this machine's seed, and takes no newcomer with it: flash the machine with the new seed")
	case !known && !a.Full && len(registry.Nodes) >= maxNodes:
		return rpc.BadRequest("the cluster has %d nodes, and takes no more with a worker seed", maxNodes)
	case len(a.Arch)+len(a.Version)+len(a.Config.Has)+len(fmt.Sprint(a.Slots.Running.Release))+len(a.Fitness.Role)+len(a.Fitness.Zone)+len(a.Hardware.Serial)+len(strings.Join(a.Hardware.MACs, " ")) > maxDescription:
		return rpc.BadRequest("the node's description is longer than %d bytes", maxDescription)
	case a.ClusterID != "" && a.ClusterID != ours.ClusterID && !a.Reborn() && !ours.Outdates(a.Report):
		return rpc.BadRequest("the node belongs to the cluster %s, and this is %s", a.ClusterID, registry.Cluster.ID)
	case a.Hostname != "" && !cluster.IsNodeName(a.Hostname):
		return rpc.BadRequest("the hostname is not a valid node name")
	case a.Address.IsValid() && (!a.Address.IsGlobalUnicast() || cluster.EdgeRange.Contains(a.Address)):
		return rpc.BadRequest("%s cannot be a node's address", a.Address)
	}
	return nil
}

// StateOf returns the registry's place in the cluster's history, to compare with what nodes report.
func StateOf(registry datastore.Registry) wire.Report {
	return wire.Report{ClusterID: registry.Cluster.ID, ClusterEpoch: registry.Cluster.ClusterEpoch}
}

// RivalOf returns the record whose place an arrival would take: its own ID on
// other hardware (a moved disk, or a copy), or its hardware under another ID (a
// re-flash). Since anyone can claim a MAC, a worker token takes nobody's place,
// and its record gives way only to a machine that also asks for its name.
func RivalOf(registry datastore.Registry, a Arrival) (datastore.NodeRecord, bool) {
	if own, known := registry.Node(a.ID); known {
		return own, own.Hardware.Known() && a.Hardware.Known() && !own.Hardware.Matches(a.Hardware)
	}
	for _, matches := range []func(datastore.NodeRecord) bool{
		func(n datastore.NodeRecord) bool { return n.Full && n.Hardware.Matches(a.Hardware) },
		func(n datastore.NodeRecord) bool {
			return n.Vacant && a.Hostname != "" && (n.Hostname == a.Hostname || n.Name == a.Hostname)
		},
		func(n datastore.NodeRecord) bool {
			return n.Hardware.Matches(a.Hardware) && n.Hostname == a.Hostname && a.Hostname != ""
		},
	} {
		if i := slices.IndexFunc(registry.Nodes, matches); i >= 0 && a.Full {
			return registry.Nodes[i], true
		}
	}
	return datastore.NodeRecord{}, false
}

// Admit returns the change that brings an arrival's record up to date. gone is
// its rival, if it has one and that one is silent.
func Admit(registry datastore.Registry, a Arrival, gone *datastore.NodeRecord) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	old, known := registry.Node(a.ID)
	record := old
	record.ID, record.Full, record.Vacant = a.ID, a.Full, false
	record.Fitness, record.Address, record.Arch, record.Version = a.Fitness, addressFor(registry, a, old), a.Arch, a.Version
	record.Release, record.Config = a.Slots.Running.Release, a.Config.Has
	if a.Hardware.Known() {
		record.Hardware = a.Hardware
	}
	if !known {
		record.Hostname = a.Hostname
		if gone != nil {
			change.Delete = []cluster.NodeID{gone.ID}
			if a.Hostname == "" || a.Hostname == gone.Hostname {
				record.Name = gone.Name
			}
		}
		record.Name = cmp.Or(record.Name, freeName(registry, change.Delete, a))
	}
	if !reflect.DeepEqual(record, old) {
		change.Put = []datastore.NodeRecord{record}
	}
	return change
}

// addressFor gives an edge node the lowest of their range, for as long as it is one.
func addressFor(registry datastore.Registry, a Arrival, old datastore.NodeRecord) netip.Addr {
	switch wasEdge := cluster.EdgeRange.Contains(old.Address); {
	case wasEdge && a.IsEdge():
		return old.Address
	case wasEdge:
		return a.Address
	case !a.IsEdge():
		return cmp.Or(a.Address, old.Address)
	}
	taken := map[netip.Addr]bool{}
	for _, node := range registry.Nodes {
		taken[node.Address] = true
	}
	free := cluster.EdgeRange.Addr().Next()
	for taken[free] {
		free = free.Next()
	}
	return free
}

// freeName returns the name that a node asks for, with a suffix if it is taken.
func freeName(registry datastore.Registry, leaving []cluster.NodeID, a Arrival) string {
	taken := func(name string) bool {
		return registry.Cluster.Queue.Reserves(name) || slices.ContainsFunc(registry.Cluster.ExternalNodes, func(g cluster.ExternalNode) bool { return g.Name == name }) || slices.ContainsFunc(registry.Nodes, func(n datastore.NodeRecord) bool {
			return n.Name == name && !slices.Contains(leaving, n.ID)
		})
	}
	wanted := cluster.FirstName(a.Hostname, a.ID)
	name := wanted
	// A suffix from the ID, unlike a count, is no name that a later machine asks for.
	for digits := 4; taken(name) && digits <= len(a.ID); digits += 2 {
		suffix := "-" + string(a.ID[:digits])
		name = strings.TrimRight(wanted[:min(len(wanted), validation.LabelValueMaxLength-len(suffix))], ".-") + suffix
	}
	return name
}
