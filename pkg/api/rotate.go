package api

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Rotation is how far the cluster is with replacing its keys.
type Rotation struct {
	// Token names the newest, and gives nothing away.
	Token string `json:"token"`
	// Step is trust, sign, renew, drop or sweep, and empty once it is over.
	Step    string `json:"step"`
	Waiting string `json:"waiting,omitempty"`
	// Behind are the nodes that have yet to get the token.
	Behind []string `json:"behind"`
}

// HasNewKubeconfigs reports whether one that is made now outlasts the rotation.
func (r Rotation) HasNewKubeconfigs() bool {
	return r.Step != string(rotation.Trust) && r.Step != string(rotation.Sign)
}

// HasDroppedTheOld reports whether the former token no longer counts.
func (r Rotation) HasDroppedTheOld() bool {
	return r.Step == string(rotation.Sweep) || r.Step == string(rotation.Done)
}

// UseHistory gives the client the cluster's former tokens, which open old backups. While a
// rotation is pending, it also talks to nodes that have only the last of them.
func (c *Client) UseHistory(h seed.History) error {
	tokens := pki.Tokens{All: append(slices.Clone(h.Former), string(c.config.Token)), Phase: pki.Alone}
	if h.Pending != "" {
		tokens.Phase = pki.Trusted
	}
	return c.keys.Set(tokens)
}

// IsOurs reports whether a rotation is to the client's own token.
func (c *Client) IsOurs(r *Rotation) bool {
	return r != nil && r.Token == string(c.keys.Standing().Get().Token)
}

// CheckRotation asks the leader at host whether one could begin now.
func (c *Client) CheckRotation(ctx context.Context, host string, stolen bool) error {
	return c.newOrder(host, func() error {
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer, host, wire.RouteRotate, wire.RotateOrder{Stolen: stolen, DryRun: true}))
		return err
	})
}

// Rotate gives the client's own token to the leader, and to no other machine that may answer at its address.
// It returns once the order is stored, and the cluster does the rest by itself.
func (c *Client) Rotate(ctx context.Context, leader Node) error {
	return c.giveToken(ctx, leader, wire.RotateOrder{})
}

// CutOver has one voter drop the stolen token for the client's own. The other nodes to keep get that from it.
func (c *Client) CutOver(ctx context.Context, voter Node, keep []Node) error {
	order := wire.RotateOrder{Stolen: true}
	for _, node := range keep {
		order.Confirmed = append(order.Confirmed, cluster.NodeID(node.ID))
	}
	return c.giveToken(ctx, voter, order)
}

func (c *Client) giveToken(ctx context.Context, to Node, order wire.RotateOrder) error {
	if to.ID == "" {
		return errors.New("the node to give the token to has no ID")
	}
	order.Token, order.Former = string(c.config.Token), c.formerTokens()
	return c.newOrder(to.Address, func() error {
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer.Only(cluster.NodeID(to.ID)), to.Address, wire.RouteRotate, order))
		return err
	})
}

func (c *Client) formerTokens() []string {
	all := c.keys.Tokens().All
	return all[:len(all)-1]
}

// PrepareRestore gives the node at host the former tokens, and what is known to be revoked in a cluster. A Restore there then undoes none of that.
func (c *Client) PrepareRestore(ctx context.Context, host, clusterID string, revoked Revocations) error {
	memory := wire.Memory{ClusterID: clusterID, Revoked: revoked, Former: c.formerTokens()}
	if revoked.IsZero() && len(memory.Former) == 0 {
		return nil
	}
	return c.newOrder(host, func() error {
		_, err := rpc.Trusted(rpc.Post[struct{}](ctx, c.peer, host, wire.RouteRemember, memory))
		return err
	})
}

// FormerCAsExtension is where a kubeconfig lists the digests of the CAs that its cluster has had. By them a merge knows an entry from before a rotation.
const FormerCAsExtension = "nodeinit.internal/former-cas"

// DigestOfCA is for that list.
func DigestOfCA(ca []byte) string { return fmt.Sprintf("sha256-%.16x", sha256.Sum256(ca)) }
