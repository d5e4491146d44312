package leader

import (
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/audit"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Store is etcd: the cluster's records, and its members.
type Store interface {
	Revision(ctx context.Context) (int64, error)
	Load(ctx context.Context) (datastore.Registry, error)
	Commit(ctx context.Context, revision int64, change datastore.Change) error

	Members(ctx context.Context) ([]wire.Member, error)
	StatusAt(ctx context.Context, address netip.Addr) (datastore.Status, error)
	AddLearner(ctx context.Context, voter netip.Addr, node cluster.NodeID) error
	Promote(ctx context.Context, member uint64) error
	Remove(ctx context.Context, voter netip.Addr, member uint64) error
	HandOver(ctx context.Context, to uint64) error
	HangUp(keep func(netip.Addr) bool)

	Objects(ctx context.Context, folder string, visit func(datastore.Object) error) error
	Replace(ctx context.Context, object datastore.Object) error
	audit.Store
}

// NodeAPI is what the leader does to Kubernetes' Nodes.
type NodeAPI interface {
	OurNodes(ctx context.Context) ([]corev1.Node, error)
	DeleteNode(ctx context.Context, node corev1.Node) error
	CopyNode(ctx context.Context, from, to string) error
	SetNodeLabels(ctx context.Context, name string, labels map[string]*string) error
	TaintAsEdge(ctx context.Context, node corev1.Node, edge bool) error
	TaintAsFull(ctx context.Context, node corev1.Node, full bool) error

	DrainForReboot(ctx context.Context, name string, withDNS bool) (obstacle error)
	DrainForRemoval(ctx context.Context, name string) (obstacle error)
	Uncordon(ctx context.Context, name string) error

	StakesOn(ctx context.Context, node string) (wire.Stakes, error)
	StakesSince(ctx context.Context, since time.Time) (wire.Stakes, error)
}

// Connect is a Leader's way to its own cluster's Nodes.
func Connect(t *Term, session *kube.Session) (NodeAPI, error) { return t.Kubernetes(session) }

// Kubernetes returns an administrator's client.
func (t *Term) Kubernetes(session *kube.Session) (*kube.Client, error) {
	authorities, err := t.Authorities()
	if err != nil {
		return nil, err
	}
	pair, err := component.Issue("leader", authorities.ClusterCA, pki.Client("nodeinit:leader", "system:masters"))
	if err != nil {
		return nil, err
	}
	return session.Client(kube.Access{Server: kube.BalancerURL, CA: authorities.ClusterCAs(), KeyPair: pair})
}
