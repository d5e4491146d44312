// Package config decodes and checks the nodeinit block of a seed. It does no I/O.
package config

import (
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// Config is a nodeinit block that passed every check, with defaults filled in.
type Config struct {
	// Cluster is the cluster's name, a DNS label.
	Cluster string
	Token   Token
	// InitialNodes is the number of machines in the first batch. Zero means that the seed only joins.
	InitialNodes int
	// VIP is invalid (the zero value) when the cluster has none.
	VIP netip.Addr
	// ControlPlanes is the most voters that the cluster keeps: 1, 3 or 5.
	ControlPlanes int
	Role          Role
	// ReplaceAfter is how long a voter may be silent before a spare takes its place.
	ReplaceAfter time.Duration
	// APINames are further DNS names or addresses for the API certificate.
	APINames []string
	// Peers are addresses or DNS names to try where beacons do not pass.
	Peers []string
	// APIBalancer is empty for the default: a voter's own API server, and else each in turn.
	APIBalancer Balance
	// Subnet chooses the interface on a machine with several.
	Subnet netip.Prefix
	Zone   string
	Labels map[string]string
	Taints []Taint
	// PodCIDR and ServiceCIDR have at most one range of each family, IPv4 first. A missing IPv4 one is picked at founding.
	PodCIDR, ServiceCIDR []netip.Prefix
	// Backup is the schedule that the machine keeps while it is a voter.
	Backup Backup
	// Images are the full names of images that the machine pulls and keeps.
	Images []string
	// Registries are by host, as in an image's name, or AnyRegistry.
	Registries   map[string]Registry
	LoadBalancer LoadBalancer
	Ingress      Ingress
	// Disable lists the parts that the cluster goes without, sorted.
	Disable []Part
	// Manifests are YAML texts of Kubernetes objects. They are not checked here, so that a bad one stops no boot.
	Manifests []string
	// Charts are Helm releases, in the order in which they start.
	Charts []Chart
	// ExtraArgs are flags, as --name=value, for this machine's components.
	ExtraArgs map[Component][]string
	Proxy     Proxy
	// TrustedNetworks may route to pods and Services from outside the cluster.
	TrustedNetworks []netip.Prefix
	OIDC            OIDC
	// Disks take the machine's new volumes, in place of its data partition.
	Disks []Disk
	// KernelArgs are added to the kernel's command line.
	KernelArgs []string
	Install    Install
	// Netboot has the leader answer blank machines that boot from the network.
	Netboot bool
	Notify  Notify
}

// Role is what a machine asks to be.
type Role string

// The roles.
const (
	RoleAuto         Role = "auto"
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
	RoleEdge         Role = "edge"
)

// MayVote is false for the roles that never join the control plane, and so need no full token.
func (r Role) MayVote() bool { return r != RoleWorker && r != RoleEdge }

// Balance is how a machine chooses among the API servers that are ready.
type Balance string

// The ways to choose.
const (
	BalanceRoundRobin Balance = "round-robin"
	BalancePriority   Balance = "priority"
)

// Taint is a Kubernetes taint that a node registers with.
type Taint struct{ Key, Value, Effect string }

// String returns kubectl's form.
func (t Taint) String() string { return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + t.Effect }

// Token is the cluster's secret. Formatting, logging or encoding it gives a
// placeholder; string(t) is the text.
type Token string

const redacted = "[token]"

// IsFull reports whether this is a sound full token, and not a worker token.
func (t Token) IsFull() bool {
	token, err := pki.ParseToken(string(t))
	return err == nil && token.IsFull()
}

// Format keeps the secret out of fmt's output, whatever the verb.
func (Token) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, redacted) }

// MarshalText keeps the secret out of JSON, YAML and slog's output.
func (Token) MarshalText() ([]byte, error) { return []byte(redacted), nil }
