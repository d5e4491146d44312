// Package wire has the routes and messages of the protocol between nodes. The version
// in each route is the version of the messages on it.
package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

// CheckIn is what every node sends the leader, for as long as it runs.
type CheckIn struct {
	Report Report `json:"report"`
	// Have is the digest of the node's assignment. The leader holds its answer
	// back for a while if it has nothing newer.
	Have string `json:"have,omitempty"`
}

// Assignment is the leader's answer to a check-in: all that a node needs to play its part.
type Assignment struct {
	ClusterID    string           `json:"clusterID"`
	Name         string           `json:"name"`
	Settings     cluster.Settings `json:"settings"`
	Members      []Member         `json:"members"`
	ClusterEpoch cluster.Epoch    `json:"lineage,omitzero"`
	// EdgeAddress is the one by which the cluster knows an edge node.
	EdgeAddress netip.Addr `json:"edgeAddress,omitzero"`
	// EndBoot orders a reboot, if it is the node's current Boot.
	EndBoot string `json:"endBoot,omitempty"`
	// PowerOff turns that reboot into a shutdown.
	PowerOff bool `json:"powerOff,omitempty"`
	// PlannedOutage is true while a voter goes down on purpose, and takes the quorum with it.
	PlannedOutage bool `json:"plannedOutage,omitempty"`
	// Hostname is the one that the node joined with, if that is not its name.
	Hostname string              `json:"hostname,omitempty"`
	Config   ConfigOrder         `json:"config,omitzero"`
	Keys     KeyOrder            `json:"keys,omitzero"`
	Revoked  cluster.Revocations `json:"revoked,omitzero"`
	// Version is that of the cluster's release.
	Version string `json:"version,omitempty"`
	// Kubernetes is the version of the oldest API server.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Hold is why the node must not start its kubelet, if there is a reason.
	Hold health.Condition `json:"hold,omitzero"`
	// NodeUpgrade is the order to change to another release.
	NodeUpgrade rollout.NodeUpgrade `json:"move,omitzero"`
}

// Member is a member of etcd.
type Member struct {
	ID       uint64         `json:"id,string"`
	PeerName string         `json:"peerName"`
	Node     cluster.NodeID `json:"node"`
	Name     string         `json:"name"`
	Address  netip.Addr     `json:"address,omitzero"`
	Learner  bool           `json:"learner,omitempty"`
	// Started is true once some etcd has run as this member.
	Started bool `json:"started,omitempty"`
}

// MemberOn returns the etcd member that is assigned to a node.
func (a Assignment) MemberOn(node cluster.NodeID) (Member, bool) {
	if i := slices.IndexFunc(a.Members, func(m Member) bool { return m.Node == node }); i >= 0 {
		return a.Members[i], true
	}
	return Member{}, false
}

// Voters returns the members that are not learners.
func (a Assignment) Voters() []Member {
	return slices.DeleteFunc(slices.Clone(a.Members), func(m Member) bool { return m.Learner })
}

// CredentialRequest asks for a node's Kubernetes certificates.
type CredentialRequest struct {
	PublicKey []byte     `json:"publicKey"` // PKIX, DER
	Address   netip.Addr `json:"address"`
}

// Grant is a node's Kubernetes certificates, all PEM and all for the key that it sent.
type Grant struct {
	ClusterCA     []byte `json:"clusterCA"`
	KubeletCA     []byte `json:"kubeletCA"`
	KubeletClient []byte `json:"kubeletClient"`
	KubeletServer []byte `json:"kubeletServer"`
	KubeProxy     []byte `json:"kubeProxy"`
	// Cache is for an edge node.
	Cache []byte `json:"cache,omitempty"`
	// Issuer is that of the KeyOrder which it meets.
	Issuer pki.TokenID `json:"issuer,omitempty"`
}

// Announcements is the answer on RouteAnnouncements.
type Announcements struct {
	Addresses []Announcement `json:"addresses,omitempty"`
	// MACs are those of the cluster's machines.
	MACs []string `json:"macs,omitempty"`
}

// Announcement is an address that a node may hold.
type Announcement struct {
	Address netip.Addr `json:"address"`
	// Rank is the node's place in line for it, from 0.
	Rank int `json:"rank"`
}

// Kubeconfig is the answer on RouteKubeconfig.
type Kubeconfig struct {
	YAML string `json:"kubeconfig"`
}

// Versioned is an answer that callers wait for changes of. They send its digest
// back as it came, since another release would not compute the same one.
type Versioned[T Report | Assignment | Announcements] struct {
	Digest string `json:"digest"`
	Value  T      `json:"value"`
}

// Version returns a message with its digest.
func Version[T Report | Assignment | Announcements](message T) Versioned[T] {
	encoded, _ := json.Marshal(message) // None has a field that can fail.
	sum := sha256.Sum256(encoded)
	return Versioned[T]{Digest: hex.EncodeToString(sum[:12]), Value: message}
}
