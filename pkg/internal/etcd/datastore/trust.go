package datastore

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const secretsPurpose = "cluster secrets"

// TrustRecord says whom the cluster lets in, beyond its nodes.
type TrustRecord struct {
	Rotation rotation.State `json:"rotation,omitzero"`
	// Former has the earlier tokens, sealed with each of the last two. A leader may lack the newest for a moment.
	Former  [][]byte                  `json:"former,omitempty"`
	People  []wire.Credential         `json:"people,omitempty"`
	Cutoffs map[string]cluster.Cutoff `json:"cutoffs,omitempty"`
	// AfterTheft is the last token that came without overlap. A voter that was off may still hold the order for it.
	AfterTheft pki.TokenID `json:"afterTheft,omitempty"`
	// Restored is the epoch of the last restore after which this record was brought up to date.
	Restored int64 `json:"restored,omitempty"`
}

// SealSecrets puts the founding secrets into the record, so that etcd's files alone do not give them away.
func (r *ClusterRecord) SealSecrets(keys *pki.Keyring, secrets pki.Secrets) error {
	plain, err := state.Encode(recordFormat, secrets)
	if err == nil {
		r.SealedSecrets, err = keys.Seal(secretsPurpose, plain)
	}
	return err
}

// Authorities returns Kubernetes' keys, as a keyring's phase has them.
func (r ClusterRecord) Authorities(keys *pki.Keyring) (pki.Authorities, error) {
	authorities, err := keys.Authorities(r.ID, secretsPurpose, r.SealedSecrets, func(plain []byte) (pki.Secrets, error) {
		return state.Decode[pki.Secrets](recordFormat, plain)
	})
	if err != nil {
		return authorities, fmt.Errorf("open the cluster's secrets: %w", err)
	}
	return authorities, nil
}

// Revocations returns all that are stored.
func (r Registry) Revocations() cluster.Revocations {
	removed := cluster.Revocations{Nodes: map[cluster.NodeID]string{}}
	for _, tombstone := range r.Cluster.Removed {
		removed.Nodes[tombstone.ID] = tombstone.Name
	}
	return cluster.Revocations{Holders: r.Trust.Cutoffs}.Merge(removed)
}

// RevocationsInForce spares the certificates that a node of the first release may run on, since it would not ask for others.
func (r Registry) RevocationsInForce() cluster.Revocations {
	revoked := r.Revocations()
	for i := range r.Nodes {
		if r.Nodes[i].IsOfFirstRelease() {
			delete(revoked.Holders, cluster.ProxyHolder)
			delete(revoked.Holders, cluster.NodeHolder(r.Nodes[i].Name))
		}
	}
	return revoked
}

// Serial is that of a certificate which is made now. etcd's revisions grow across restores too.
func (r Registry) Serial(holder string) int64 { return max(r.Revision, r.Trust.Cutoffs[holder].Serial) }

// Revoking returns a change that also voids all that some holders have got so far.
func (r Registry) Revoking(change Change, now time.Time, holders ...string) Change {
	if len(holders) == 0 {
		return change
	}
	more := cluster.Revocations{Holders: map[string]cluster.Cutoff{}}
	for _, holder := range holders {
		more.Holders[holder] = cluster.Cutoff{Serial: r.Serial(holder) + 1, Time: now.Unix()}
		if strings.HasPrefix(holder, cluster.NodeHolder("")) {
			more.Holders[cluster.ProxyHolder] = cluster.Cutoff{Serial: 1}
		}
	}
	trust := *cmp.Or(change.Trust, &r.Trust)
	trust.Cutoffs = cluster.Revocations{Holders: trust.Cutoffs}.Merge(more).Holders
	change.Trust = &trust
	return change
}

// RevokingDeleted returns a change in which each node that loses its record, as by a removal or a re-flash, loses its certificates too.
func (r Registry) RevokingDeleted(change Change, now time.Time) Change {
	var holders []string
	for _, id := range change.Delete {
		if record, known := r.Node(id); known {
			holders = append(holders, cluster.NodeHolder(record.Name))
		}
	}
	return r.Revoking(change, now, holders...)
}
