package controlplane

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

// arrival is a node that checks in. Only its ID and full are proven.
type arrival struct {
	peer.Report
	full bool
}

// check refuses what must not get into the registry.
func (a arrival) check(registry datastore.Registry) error {
	switch {
	case a.ClusterID != "" && a.ClusterID != registry.Cluster.ID:
		return peer.BadRequest("the node belongs to the cluster %s, and this is %s", a.ClusterID, registry.Cluster.ID)
	case a.Hostname != "" && !validName(a.Hostname):
		return peer.BadRequest("the hostname is not a valid node name")
	case a.Address.IsValid() && !a.Address.IsGlobalUnicast():
		return peer.BadRequest("%s cannot be a node's address", a.Address)
	}
	return nil
}

func validName(name string) bool {
	return len(name) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}

// rivalOf returns the record whose place an arrival would take: its own ID on
// other hardware (a moved disk, or a copy), or its hardware under another ID (a
// re-flash). A worker token takes nobody's place, since anyone can claim a MAC.
func rivalOf(registry datastore.Registry, a arrival) (datastore.NodeRecord, bool) {
	if own, known := registry.Node(a.ID); known {
		return own, own.Hardware.Known() && a.Hardware.Known() && !own.Hardware.Matches(a.Hardware)
	}
	if i := slices.IndexFunc(registry.Nodes, func(n datastore.NodeRecord) bool { return n.Hardware.Matches(a.Hardware) }); i >= 0 && a.full {
		return registry.Nodes[i], true
	}
	return datastore.NodeRecord{}, false
}

// admit returns the change that brings an arrival's record up to date. gone is
// its rival, if it has one and that one is silent.
func admit(registry datastore.Registry, a arrival, gone *datastore.NodeRecord) datastore.Change {
	change := datastore.Change{Cluster: registry.Cluster}
	old, known := registry.Node(a.ID)
	record := datastore.NodeRecord{
		ID: a.ID, Name: old.Name, Hostname: old.Hostname, Full: a.full,
		Hardware: a.Hardware, Fitness: a.Fitness, Address: cmp.Or(a.Address, old.Address), Arch: a.Arch, Version: a.Version,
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

// freeName returns the name that a node asks for, with a suffix if it is taken.
func freeName(registry datastore.Registry, leaving []cluster.NodeID, a arrival) string {
	taken := func(name string) bool {
		return slices.ContainsFunc(registry.Nodes, func(n datastore.NodeRecord) bool {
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
