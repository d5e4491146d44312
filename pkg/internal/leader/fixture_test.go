package leader

import (
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/join/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

// Short names keep a case of a table on one line.
var (
	ip        = wiretest.IP
	machine   = wiretest.Machine
	voter     = wiretest.Voter
	learner   = wiretest.Learner
	assigned  = wiretest.Assigned
	silentFor = wiretest.SilentFor
	broken    = wiretest.Broken
	empty     = wiretest.Empty
	nonMember = wiretest.NonMember
)

const oldID, newID cluster.NodeID = "old", "new"

// pi is a machine that asks for that name, and whose board is its own.
func pi(id cluster.NodeID) admission.Arrival {
	return admission.Arrival{Report: wire.Report{ID: id, Hostname: "pi", Hardware: cluster.Hardware{MACs: []string{string(id)}}}, Full: true}
}

func registryOf(a admission.Arrival) datastore.Registry {
	empty := datastore.Registry{Cluster: datastore.ClusterRecord{ID: "one"}}
	return empty.After(admission.Admit(empty, a, nil))
}
