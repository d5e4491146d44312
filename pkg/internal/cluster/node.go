// Package cluster has the plain types that every other package speaks in.
package cluster

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The ports of a node.
const (
	EtcdClientPort    = 2379
	EtcdPeerPort      = 2380
	EtcdHTTPPort      = 2381  // loopback only; on the node's address, its metrics
	ProxyMetricsPort  = 10249 // likewise
	APIServerPort     = 6443
	CachePort         = 6445 // edge nodes, on their own address
	EdgeKubeletPort   = 9751
	BalancerPort      = 6444 // loopback only
	ManagementPort    = 9743
	BeaconPort        = 9744
	GossipPort        = 9745
	WebhookPort       = 9746 // loopback only
	DistressPort      = 9747
	MetricsPort       = 9748
	MetricsAPIPort    = 9749
	MetricsServerPort = 9750 // loopback only
	ChallengePort     = 9754 // the leader, while it answers an ACME challenge
	NetbootPort       = 9755 // the leader, with netboot
	IngressPort       = 9600 // and the next 63, two for each address of the ingress proxy
	MirrorPort        = 9800 // and the next 199, one for each mirrored volume
)

// PoolFile holds the volumes that are on the data partition.
const PoolFile = "/var/lib/nodeinit/volumes.btrfs"

// VolumesDir has a link or a folder for each of a node's local volumes.
const VolumesDir = "/var/lib/nodeinit/volumes"

// NodeID is the hash of the key that a node made at its first boot: 32 hex digits.
type NodeID string

// IDOf returns the ID that belongs to a key.
func IDOf(key ed25519.PublicKey) NodeID {
	sum := sha256.Sum256(key)
	return NodeID(hex.EncodeToString(sum[:16]))
}

// Short is enough of the ID to tell the nodes of one cluster apart in a message.
func (id NodeID) Short() string { return string(id[:min(len(id), 6)]) }

// FirstName is the name that a node asks for: its seed's hostname, or one made from its ID.
func FirstName(hostname string, id NodeID) string { return cmp.Or(hostname, "node-"+id.Short()) }

// IsNodeName is false for an address too, which a certificate would take for one.
func IsNodeName(name string) bool {
	_, notAnAddress := netip.ParseAddr(name)
	return notAnAddress != nil && len(name) <= validation.LabelValueMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}

// ExternalNode is a machine that has joined by kubeadm, and the public part of the token that it did so with.
type ExternalNode struct {
	Name  string `json:"name"`
	Token string `json:"token"`
}

// Role is what a node's seed asks it to be.
type Role string

// The roles.
const (
	RoleAuto         Role = "auto"
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
	RoleEdge         Role = "edge"
)

// MayVote reports whether the role allows a node to join etcd.
func (r Role) MayVote() bool { return r == RoleAuto || r == RoleControlPlane }

// Fitness says how good a voter a machine would be. Measurements are in coarse
// classes, so that noise does not reorder machines of one kind.
type Fitness struct {
	Role   Role `json:"role"`
	Bits64 bool `json:"bits64"`
	// FsyncClass is 0 for a disk that syncs like an SSD and grows with the latency.
	FsyncClass int `json:"fsyncClass"`
	// MemoryClass grows by one as memory doubles.
	MemoryClass int    `json:"memoryClass"`
	Wired       bool   `json:"wired"`
	Zone        string `json:"zone,omitempty"`
}

// CompareFitness sorts the better voter first. It ignores Zone, which ranks
// only against the zones of other voters.
func CompareFitness(a, b Fitness) int {
	return cmp.Or(
		TrueFirst(a.Role.MayVote(), b.Role.MayVote()),
		TrueFirst(a.Role == RoleControlPlane, b.Role == RoleControlPlane),
		TrueFirst(a.Bits64, b.Bits64),
		cmp.Compare(a.FsyncClass, b.FsyncClass),
		cmp.Compare(b.MemoryClass, a.MemoryClass),
		TrueFirst(a.Wired, b.Wired),
	)
}

// TrueFirst compares for a sort.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// Hardware is what stays with a board when its disk is replaced. It is never
// identity; it only tells a re-flashed machine from a new one.
type Hardware struct {
	MACs   []string `json:"macs,omitempty"`
	Serial string   `json:"serial,omitempty"`
}

// Matches reports whether both describe one board. Cloned VMs share serials,
// so a serial counts only where a side has no permanent MAC to go by.
func (h Hardware) Matches(other Hardware) bool {
	if len(h.MACs) > 0 && len(other.MACs) > 0 {
		return slices.ContainsFunc(h.MACs, func(mac string) bool { return slices.Contains(other.MACs, mac) })
	}
	return h.Serial != "" && h.Serial == other.Serial
}

// Known reports whether the board has anything to be recognised by.
func (h Hardware) Known() bool { return len(h.MACs) > 0 || h.Serial != "" }
