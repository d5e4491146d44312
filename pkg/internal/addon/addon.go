// Package addon is how a feature plugs into a cluster. Each folder below this one is a feature, and declares
// itself as a variable named Addon. Package node lists them, and no other package names one.
package addon

import (
	"context"
	"errors"
	"net/http"
	"net/netip"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/status/metrics"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Addon says what a feature has in Kubernetes, and what it runs where. Any field may be left out.
type Addon struct {
	// Objects adds what should exist in Kubernetes, and what should not. Every voter keeps them.
	Objects func(*managed.Objects, component.AddonsConfig) error
	// Controller needs only the Kubernetes API. Every voter runs it, in the unit nodeinit-addons.
	Controller func(context.Context, Controllers) error
	// OnNode returns what the daemon runs on every node.
	OnNode func(*Node) Parts
	// OnControlPlane returns what it runs on a node with the full token, which may come to vote or to lead.
	OnControlPlane func(*ControlPlane) Parts
	// NodeUnits carry a node's identity, and ControlPlaneUnits the cluster's keys. They end when the node loses those.
	NodeUnits, ControlPlaneUnits []units.Name
}

// Controllers is what an add-on's Controller may use.
type Controllers struct {
	Client *kube.Client
	Config component.AddonsConfig
	// Webhooks takes an admission.Webhook for a path. Only the voter's own API server calls it.
	Webhooks *http.ServeMux
}

// Runner is a long-running part of the daemon.
type Runner interface {
	Run(ctx context.Context) error
}

// Parts are an add-on's share of the daemon.
type Parts struct {
	Runners []Runner
	// Routes of the management API, by http.ServeMux's patterns. Each checks its callers itself.
	Routes map[string]http.Handler
	// ActedOn holds a change to the configuration on trial until the add-on has done what it can about it.
	ActedOn func(config.Config) bool
	// Metrics adds to those of the node.
	Metrics metrics.Source
	// The rest count only on the control plane. Describe adds to the leader's status.
	Describe func(*api.Status)
	Leader   leader.Hooks
	Voter    controlplane.Hooks
}

// Node is what an add-on may use on any node.
type Node struct {
	// Dir is the node's folder on the data partition.
	Dir        string
	Version    string
	Config     watch.View[config.Config]
	Keys       *pki.Keyring
	Client     *rpc.Client
	Units      *units.Manager
	Board      *health.Board
	Images     *images.Library
	Self       watch.View[wire.Report]
	Link       watch.View[network.Link]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Kubernetes is zero until the node has its place there.
	Kubernetes watch.View[component.Node]

	// Each of the rest is for one add-on to write.

	// ServiceAddresses are those that the node may hold. The firewall closes the node's own ports on them.
	ServiceAddresses *watch.Value[[]netip.Addr]
	// DataChecked lets the kubelet start.
	DataChecked *watch.Value[bool]
	SetVolumes  func([]string)
	SetWitness  func(cluster.Witness)
	// Volumes and Celsius are set as the daemon is wired, for the add-ons that are listed later.
	Volumes Volumes
	// Celsius is that of the hottest sensor, or 0.
	Celsius watch.View[float64]
}

// Volumes are a node's own, as backups and warnings need them. In each dir, the volume is the folder "data".
type Volumes interface {
	// Capture has read go through a volume as it is at one moment. If it calls read again, only that call counts.
	// read's error wraps fs.ErrNotExist if files have vanished under it.
	Capture(ctx context.Context, folder string, read func(ctx context.Context, dir string) error) error
	// Receive makes a volume of what fill writes. No pod sees it before it is whole. A limit of zero is none.
	Receive(ctx context.Context, folder string, limit int64, fill func(dir string) error) error
	// RoomForNew returns how many bytes a new volume could take.
	RoomForNew() int64
	// CopiesDirs returns a folder on each second disk, by the disk's ID.
	CopiesDirs() map[string]string
	// DataPartition does not count as used what the pool in it has only set aside.
	DataPartition() (Usage, error)
	// SecondDisks are named by their devices, such as "sdb".
	SecondDisks() []Usage
	// Claims returns those that have an enforced size, as NAMESPACE/NAME. A local one's figure may be a minute old.
	Claims() []Usage
}

// Usage is how many bytes a disk or a claim holds, and how many it can.
type Usage struct {
	Name       string
	Used, Size int64
}

// Ratio is from 0 to 1, but for a claim that has got past its size.
func (u Usage) Ratio() float64 { return float64(u.Used) / float64(max(u.Size, 1)) }

// ControlPlane is what an add-on may use on a node with the full token.
type ControlPlane struct {
	*Node
	Store  *datastore.Client
	Leader *leader.Leader
	// Admin is an administrator's way to the node's own API server, while that is ready.
	Admin watch.View[kube.Access]
	// FoundingToken is a secret that all voters have and that no rotation changes, for a salt. It is set before Admin is.
	FoundingToken watch.View[string]

	// Status is what the operator sees. It fails unless the node leads.
	Status func() (api.Status, error)
	// ReadyServers are the API servers that the node's balancer finds ready.
	ReadyServers watch.View[[]netip.AddrPort]
	// Hints are the nodes that gossip knows of.
	Hints watch.View[[]discovery.Hint]

	// SharedImages are the images that nodes can get from each other. One add-on writes it, on the leader; elsewhere it is nil.
	SharedImages *watch.Value[[]wire.SharedImage]
}

// API returns a client of the node's own API server.
func (p *ControlPlane) API(session *kube.Session) (*kube.Client, error) {
	access := p.Admin.Get()
	if access.Server == "" {
		return nil, errors.New("this node's API server is not ready")
	}
	return session.Client(access)
}

// WhileAPIReady runs something with a client of the node's own API server, and again whenever that returns or has new keys.
func (p *ControlPlane) WhileAPIReady(ctx context.Context, run func(context.Context, *kube.Client) error) error {
	kubeconfig := func(admin kube.Access) string {
		if admin.Server == "" {
			return ""
		}
		return string(admin.Kubeconfig("local"))
	}
	return watch.Each(ctx, p.Admin, kubeconfig, func(ctx context.Context, kubeconfig string) error {
		client, err := kube.NewClient([]byte(kubeconfig))
		if err != nil {
			return err
		}
		return run(ctx, client)
	})
}

// ClientFor returns the leader's way to one node, which may be an edge node. No other machine at that address is answered.
func (p *ControlPlane) ClientFor(node cluster.NodeID) *rpc.Client {
	client := p.Client.Only(node)
	client.SetLeader(datastore.Local().String())
	return client
}
