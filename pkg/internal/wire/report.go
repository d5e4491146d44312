package wire

import (
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// Report is what a node says about itself. Package report assembles it.
type Report struct {
	ID cluster.NodeID `json:"id"`
	// Hostname is the name that the seed asks for, if any; Name is the one in use.
	Hostname string           `json:"hostname,omitempty"`
	Name     string           `json:"name"`
	Address  netip.Addr       `json:"address,omitzero"`
	MAC      string           `json:"mac,omitempty"`
	Arch     string           `json:"arch"`
	Version  string           `json:"version"`
	Hardware cluster.Hardware `json:"hardware"`
	Fitness  cluster.Fitness  `json:"fitness"`
	Slots    cluster.Slots    `json:"slots,omitzero"`

	Config ConfigStatus `json:"config,omitzero"`
	Keys   KeyStatus    `json:"keys,omitzero"`
	// Issuer is that of the node's Grant.
	Issuer pki.TokenID `json:"issuer,omitempty"`
	// LAN has the networks on the node's link.
	LAN []netip.Prefix `json:"lan,omitempty"`
	// Volumes has the beginning of the name of each local volume's folder.
	Volumes []string        `json:"volumes,omitempty"`
	Witness cluster.Witness `json:"witness,omitzero"`

	InitialNodes int             `json:"initialNodes,omitempty"`
	Founding     founding.Record `json:"founding,omitzero"`
	ClusterID    string          `json:"clusterID,omitempty"`
	ClusterEpoch cluster.Epoch   `json:"lineage,omitzero"`
	// Boot is new each time that the machine starts.
	Boot string `json:"boot,omitempty"`
	// Contacts are the addresses of etcd's members, as far as the node knows them.
	Contacts []netip.Addr `json:"contacts,omitempty"`
	// Moved is true while the disk is on other hardware and may be a copy.
	Moved       bool        `json:"moved,omitempty"`
	LocalMember LocalMember `json:"seat,omitzero"`
	// Leads is true while the node's etcd leads and it takes check-ins.
	Leads bool `json:"leads,omitempty"`

	APIReady    bool               `json:"apiReady,omitempty"`
	OnVIPLAN    bool               `json:"onVIPLAN,omitempty"`
	HoldsVIP    bool               `json:"holdsVIP,omitempty"`
	Ready       bool               `json:"ready,omitempty"`
	ClockSynced bool               `json:"clockSynced,omitempty"`
	Conditions  []health.Condition `json:"conditions,omitempty"`
}

// IsEdge reports whether the node's seed says so, and it has left etcd.
func (r Report) IsEdge() bool {
	return r.Fitness.Role == cluster.RoleEdge && r.LocalMember.PeerName == ""
}

// Has reports whether the node has a condition.
func (r Report) Has(code health.Code) bool {
	return slices.ContainsFunc(r.Conditions, func(c health.Condition) bool { return c.Code == code })
}

// Outdates reports whether this is a later state of the other's cluster, or of one that replaced it.
func (r Report) Outdates(other Report) bool {
	related := r.ClusterID == other.ClusterID || slices.Contains(r.ClusterEpoch.Replaces, other.ClusterID)
	return related && r.ClusterEpoch.Compare(other.ClusterEpoch) > 0
}

// Votes reports whether the node runs the voter that is assigned to it.
func (r Report) Votes(a Assignment) bool {
	member, assigned := a.MemberOn(r.ID)
	return assigned && !member.Learner && member.PeerName == r.LocalMember.PeerName && !r.Moved
}

// CanServe reports whether the node could answer for the API as the leader.
func (r Report) CanServe(a Assignment) bool {
	return r.APIReady && (r.OnVIPLAN || !a.Settings.VIP.IsValid())
}

// Reborn reports whether the node has rebuilt etcd, and has yet to check in with itself.
func (r Report) Reborn() bool { return r.LocalMember.Rebirth.Epoch > r.ClusterEpoch.Number }

// LocalMember is a node's place in etcd. The zero LocalMember is none.
type LocalMember struct {
	PeerName string `json:"peerName"`
	// HoldsData is true once the node has durably noted that etcd ran as this member.
	HoldsData bool `json:"holdsData,omitempty"`
	// Broken is true while etcd cannot run on that data.
	Broken bool `json:"broken,omitempty"`
	// Rebirth is set on a member that `recover` or `restore` made.
	Rebirth Rebirth `json:"rebirth,omitzero"`
}

// Rebirth is the order to go on from saved data, as a new etcd cluster of one.
type Rebirth struct {
	Epoch int64 `json:"epoch"`
	// Replaces is the cluster that the node was in until then, if any.
	Replaces string `json:"replaces,omitempty"`
	// FromBackup is true if the data came from a file, whose voters are probably gone.
	FromBackup bool `json:"fromBackup,omitempty"`
}
