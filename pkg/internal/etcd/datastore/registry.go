package datastore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"sort"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/rollout"
)

// The registry lives beside Kubernetes' own /registry. Every change rewrites
// clusterKey, whose revision thereby stands for the whole.
const (
	recordFormat   = 1
	registryPrefix = "/nodeinit/"
	clusterKey     = registryPrefix + "cluster"
	configKey      = registryPrefix + "config"
	trustKey       = registryPrefix + "trust"
	nodePrefix     = registryPrefix + "nodes/"
)

// ErrChanged means that somebody else wrote the registry first.
var ErrChanged = errors.New("the registry changed meanwhile")

// Registry is all that nodeinit keeps in etcd.
type Registry struct {
	// Revision is zero before founding.
	Revision int64
	Cluster  ClusterRecord
	Nodes    []NodeRecord
	// Config is the cluster's configuration, sealed. It has a key of its own, which a leader from before revisions leaves alone.
	Config []byte
	// Trust has one too, for the same reason.
	Trust TrustRecord
}

// ClusterRecord is written at founding.
type ClusterRecord struct {
	ID            string           `json:"id"`
	Settings      cluster.Settings `json:"settings"`
	SealedSecrets []byte           `json:"sealedSecrets"`
	ClusterEpoch  cluster.Epoch    `json:"lineage,omitzero"`
	// PodSecurityMigrated is dropped by a leader of a release without Pod Security, which rightly makes that migration due again.
	PodSecurityMigrated bool `json:"podSecurityMigrated,omitempty"`
	// RebornOn is the member with which the current epoch began.
	RebornOn string `json:"rebornOn,omitempty"`
	// Removed keeps machines that still have their seed from joining again.
	Removed []Tombstone `json:"removed,omitempty"`
	// ExternalNodes keep their names from our own machines.
	ExternalNodes []cluster.ExternalNode `json:"guests,omitempty"`
	Rollout       rollout.State          `json:"rollout,omitzero"`
	// Queue has the operator's orders to take nodes down.
	Queue nodeop.Queue `json:"queue,omitempty"`
}

// Tombstone is a node that the operator removed.
type Tombstone struct {
	ID   cluster.NodeID `json:"id"`
	Name string         `json:"name"`
	// Reset tells the machine to wipe itself, after which it joins as a new node.
	Reset bool `json:"reset,omitempty"`
	// Force lets that wipe take volumes with it.
	Force bool `json:"force,omitempty"`
}

// NodeRecord binds a name to an ID, and remembers the rest for when the node is silent.
type NodeRecord struct {
	ID       cluster.NodeID   `json:"id"`
	Name     string           `json:"name"`
	Hostname string           `json:"hostname,omitempty"`
	Full     bool             `json:"fullToken"`
	Hardware cluster.Hardware `json:"hardware"`
	Fitness  cluster.Fitness  `json:"fitness"`
	Address  netip.Addr       `json:"address,omitzero"`
	Arch     string           `json:"arch"`
	Version  string           `json:"version"`
	Release  cluster.Release  `json:"release,omitzero"`

	// Config is the digest of the configuration that it last had.
	Config string `json:"config,omitempty"`
	// Vacant marks a voter from a backup that has not been heard since. Its name goes to whoever asks for it.
	Vacant bool `json:"vacant,omitempty"`
	// Leaving is set from `node remove` until the node has left etcd.
	Leaving *Tombstone `json:"leaving,omitempty"`
}

// EdgeAddress is invalid unless this is an edge node.
func (n NodeRecord) EdgeAddress() netip.Addr {
	if !cluster.EdgeRange.Contains(n.Address) {
		return netip.Addr{}
	}
	return n.Address
}

// IsOfFirstRelease is Release.IsFirst of the node's release.
func (n NodeRecord) IsOfFirstRelease() bool { return n.Release.IsFirst() }

// Node returns the record of an ID.
func (r Registry) Node(id cluster.NodeID) (NodeRecord, bool) {
	// As etcd gives them they are in order, and the leader looks each one up several times in a round.
	if i := sort.Search(len(r.Nodes), func(i int) bool { return r.Nodes[i].ID >= id }); i < len(r.Nodes) && r.Nodes[i].ID == id {
		return r.Nodes[i], true
	}
	for i := range r.Nodes {
		if r.Nodes[i].ID == id {
			return r.Nodes[i], true
		}
	}
	return NodeRecord{}, false
}

// Named returns the record that has a name.
func (r Registry) Named(name string) (NodeRecord, bool) {
	if i := slices.IndexFunc(r.Nodes, func(n NodeRecord) bool { return n.Name == name }); i >= 0 {
		return r.Nodes[i], true
	}
	return NodeRecord{}, false
}

// Revision returns the registry's current revision, linearizably.
func (c *Client) Revision(ctx context.Context) (int64, error) {
	found, err := c.get(ctx, clusterKey, clientv3.WithKeysOnly())
	if err != nil || len(found.Kvs) == 0 {
		return 0, err
	}
	return found.Kvs[0].ModRevision, nil
}

// Load reads the registry, linearizably.
func (c *Client) Load(ctx context.Context) (Registry, error) {
	var registry Registry
	found, err := c.get(ctx, registryPrefix, clientv3.WithPrefix())
	if err != nil {
		return registry, err
	}
	// Each newcomer has them all read again, and decoding them would make its cost grow with the cluster.
	before, decoded := *cmp.Or(c.decoded.Load(), new(map[string]NodeRecord)), make(map[string]NodeRecord, len(found.Kvs))
	registry.Nodes = make([]NodeRecord, 0, len(found.Kvs))
	for _, kv := range found.Kvs {
		if node, known := before[string(kv.Value)]; known {
			registry.Nodes = append(registry.Nodes, node)
		} else if err := registry.add(string(kv.Key), kv.Value, kv.ModRevision); err != nil {
			return Registry{}, fmt.Errorf("etcd key %s: %w", kv.Key, err)
		}
		if bytes.HasPrefix(kv.Key, []byte(nodePrefix)) {
			decoded[string(kv.Value)] = registry.Nodes[len(registry.Nodes)-1]
		}
	}
	c.decoded.Store(&decoded)
	return registry, nil
}

func (r *Registry) add(key string, value []byte, revision int64) (err error) {
	switch {
	case key == clusterKey:
		r.Revision = revision
		r.Cluster, err = state.Decode[ClusterRecord](recordFormat, value)
	case key == configKey:
		r.Config = value
	case key == trustKey:
		r.Trust, err = state.Decode[TrustRecord](recordFormat, value)
	case strings.HasPrefix(key, nodePrefix):
		var node NodeRecord
		node, err = state.Decode[NodeRecord](recordFormat, value)
		r.Nodes = append(r.Nodes, node)
	}
	return err
}

// Change is one atomic edit of the registry.
type Change struct {
	Cluster ClusterRecord
	Put     []NodeRecord
	Delete  []cluster.NodeID
	// Config and Trust are nil to leave those as they are.
	Config []byte
	Trust  *TrustRecord
}

// Alters reports whether the change would make a difference.
func (c Change) Alters(r Registry) bool {
	return len(c.Put) > 0 || len(c.Delete) > 0 || c.Config != nil || c.Trust != nil && !reflect.DeepEqual(*c.Trust, r.Trust) || !reflect.DeepEqual(c.Cluster, r.Cluster)
}

func (c Change) touches(id cluster.NodeID) bool {
	return slices.Contains(c.Delete, id) || slices.ContainsFunc(c.Put, func(n NodeRecord) bool { return n.ID == id })
}

// Then returns the change that does this one and then the next. It names no record twice, which etcd would refuse.
func (c Change) Then(next Change) Change {
	return Change{
		Cluster: next.Cluster,
		Put:     Registry{Nodes: c.Put}.After(next).Nodes,
		Delete:  append(slices.DeleteFunc(slices.Clone(c.Delete), next.touches), next.Delete...),
		Config:  Registry{Config: c.Config}.After(next).Config,
		Trust:   cmp.Or(next.Trust, c.Trust),
	}
}

// After returns the registry as a change would leave it, but for the order of its nodes.
func (r Registry) After(c Change) Registry {
	kept := slices.DeleteFunc(slices.Clone(r.Nodes), func(n NodeRecord) bool { return c.touches(n.ID) })
	if c.Config != nil {
		r.Config = c.Config
	}
	return Registry{Revision: r.Revision, Cluster: c.Cluster, Nodes: append(kept, c.Put...), Config: r.Config, Trust: *cmp.Or(c.Trust, &r.Trust)}
}

// Commit makes a change if the registry is still at the revision that it was
// planned on. At revision zero that is the put-if-absent of founding.
func (c *Client) Commit(ctx context.Context, revision int64, change Change) error {
	encoded, err := state.Encode(recordFormat, change.Cluster)
	if err != nil {
		return err
	}
	ops := []clientv3.Op{clientv3.OpPut(clusterKey, string(encoded))}
	for _, node := range change.Put {
		if encoded, err = state.Encode(recordFormat, node); err != nil {
			return err
		}
		ops = append(ops, clientv3.OpPut(nodePrefix+string(node.ID), string(encoded)))
	}
	if change.Config != nil {
		ops = append(ops, clientv3.OpPut(configKey, string(change.Config)))
	}
	if change.Trust != nil {
		if encoded, err = state.Encode(recordFormat, *change.Trust); err != nil {
			return err
		}
		ops = append(ops, clientv3.OpPut(trustKey, string(encoded)))
	}
	for _, id := range change.Delete {
		ops = append(ops, clientv3.OpDelete(nodePrefix+string(id)))
	}
	done, err := call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.TxnResponse, error) {
		return etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(clusterKey), "=", revision)).Then(ops...).Commit()
	})
	if err == nil && !done.Succeeded {
		return ErrChanged
	}
	return err
}

func (c *Client) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return call(ctx, c, loopback, func(ctx context.Context, etcd *clientv3.Client) (*clientv3.GetResponse, error) {
		return etcd.Get(ctx, key, options...)
	})
}

// SentDown reports whether an order or an upgrade has told a node to go down, so that its silence is no news.
func (c ClusterRecord) SentDown(node cluster.NodeID) bool {
	return c.Queue.Of(node).Stage == nodeop.Down || c.Rollout.UpgradeOf(node).Stage == rollout.Boot
}
