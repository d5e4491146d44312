package wire

import (
	"fmt"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The routes for the cluster's tokens. Any node with the full token answers them.
const (
	// RouteTokens gives a node the tokens that it is due.
	RouteTokens = "/v1/tokens"
	// RouteRotate takes the operator's RotateOrder. Only the leader takes one that is not for a theft.
	RouteRotate = "/v1/tokens/rotate"
	// RouteRemember takes a Memory.
	RouteRemember = "/v1/tokens/remember"
)

// CatchUpName is the server's name for a node whose token no longer counts. It proves only its own key, and gets only RouteTokens.
const CatchUpName = "catch-up.nodeinit.internal"

// KeyOrder is the leader's word on a node's tokens. It is zero in a cluster that was never rotated.
type KeyOrder struct {
	// Standing is the least that the node must have.
	pki.Standing
	// Issuer is the token whose CAs must have signed the node's certificates. It is empty for the first.
	Issuer pki.TokenID `json:"issuer,omitempty"`
	// Unswept is true for as long as a Secret may be under a former key.
	Unswept bool `json:"unswept,omitempty"`
	// Awaited goes only to holders of the full token.
	Awaited Awaited `json:"awaited,omitempty"`
}

// Awaited are the nodes that may get the newest token by their own key, each once. The value is true for the full token.
type Awaited map[cluster.NodeID]bool

// IsMetBy reports whether a node's keyring is far enough.
func (o KeyOrder) IsMetBy(s pki.Standing) bool {
	return o.Token == "" || s.Token == o.Token && s.Count >= o.Count && s.Phase >= o.Phase
}

// KeyStatus is how a node stands with the tokens. It shows nothing that is not on its disk.
type KeyStatus struct {
	pki.Standing
	// Settled is true once its etcd and its control plane run with that, if it has any.
	Settled bool `json:"settled,omitempty"`
	// Revoked is the digest of the revocations that Kubernetes' programs have been given.
	Revoked string `json:"revoked,omitempty"`
}

// TokenRequest is the message of RouteTokens.
type TokenRequest struct {
	// Signer is the caller's token that is to vouch for the answer.
	Signer pki.TokenID `json:"signer"`
}

// TokenGrant is the answer.
type TokenGrant struct {
	Tokens pki.Tokens `json:"tokens"`
	// Removed is true instead for a node that is out of the cluster.
	Removed bool `json:"removed,omitempty"`
	// Endorsement is of the Statement.
	Endorsement []byte `json:"endorsement"`
	// Confirmed are the nodes that the operator has kept after a theft, until a leader has stored them.
	Confirmed []cluster.NodeID `json:"confirmed,omitempty"`
}

// Statement is all that the grant says to one node of one cluster.
func (g TokenGrant) Statement(clusterID string, to cluster.NodeID) string {
	return fmt.Sprintf("%q %q %q %d %t %q", clusterID, to, g.Tokens.All, g.Tokens.Phase, g.Removed, g.Confirmed)
}

// RotateOrder replaces the cluster's token.
type RotateOrder struct {
	Token string `json:"token"`
	// Former are those in the seed's folder, of which a node may have missed one.
	Former []string `json:"former,omitempty"`
	// Stolen drops the old token at once, and keeps only the Confirmed nodes.
	Stolen    bool             `json:"stolen,omitempty"`
	Confirmed []cluster.NodeID `json:"confirmed,omitempty"`
	// DryRun only checks the moment, and needs no token.
	DryRun bool `json:"dryRun,omitempty"`
}

// Audit words it for the log.
func (o RotateOrder) Audit() (what string, changes bool) {
	return fmt.Sprint("stolen=", o.Stolen), !o.DryRun
}

// Memory is what a restore must not undo.
type Memory struct {
	ClusterID string              `json:"clusterID"`
	Revoked   cluster.Revocations `json:"revoked,omitzero"`
	// Former are tokens that no longer count, and open old backups.
	Former []string `json:"former,omitempty"`
}
