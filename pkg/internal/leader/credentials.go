package leader

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Credentials certifies a node's key, for the name that the registry binds to its ID and no other.
func (l *Leader) Credentials(_ context.Context, caller rpc.Caller, request wire.CredentialRequest) (wire.Grant, error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return wire.Grant{}, err
	}
	record, registered := t.Registry().Node(caller.ID)
	if !registered {
		return wire.Grant{}, rpc.BadRequest("the node has not checked in")
	}
	if request.Address != record.Address {
		return wire.Grant{}, errors.New("the node has not checked in with that address yet")
	}
	for _, other := range t.Registry().Nodes {
		if !caller.Full && other.ID != record.ID && other.Address == record.Address && t.isPresent(other.ID) {
			return wire.Grant{}, fmt.Errorf("%s is the address of %s", record.Address, other.Name)
		}
	}
	key, err := x509.ParsePKIXPublicKey(request.PublicKey)
	if err != nil {
		return wire.Grant{}, rpc.BadRequest("unreadable public key: %v", err)
	}

	registry := t.Registry()
	grant := wire.Grant{Issuer: registry.Trust.Rotation.Issuer}
	if grant.Issuer != "" && grant.Issuer == registry.Trust.Rotation.Token && grant.Issuer != l.Keys.Signer() {
		return wire.Grant{}, errors.New("it has yet to take the cluster's new token")
	}
	authorities, err := t.Authorities()
	if err != nil {
		return wire.Grant{}, err
	}
	now, holder, clusterCA, kubeletCA := time.Now(), cluster.NodeHolder(record.Name), authorities.ClusterCA, authorities.KubeletCA
	grant.ClusterCA, grant.KubeletCA = clusterCA.Cert, kubeletCA.Cert
	var errs [4]error
	grant.KubeletClient, errs[0] = clusterCA.Sign(now, pki.KubeletClient(record.Name).HeldBy(holder, registry.Serial(holder)), key)
	grant.KubeletServer, errs[1] = kubeletCA.Sign(now, pki.KubeletServer(record.Name, record.Address), key)
	grant.KubeProxy, errs[2] = clusterCA.Sign(now, pki.KubeProxy().HeldBy(holder, registry.Serial(holder)), key)
	if record.EdgeAddress().IsValid() {
		grant.Cache, errs[3] = clusterCA.Sign(now, pki.Cache(record.Address), key)
		grant.Cache = append(grant.Cache, authorities.Chain...)
	}
	return grant, errors.Join(errs[:]...)
}

// Authorities returns Kubernetes' keys, as the leader's own phase has them.
func (t *Term) Authorities() (pki.Authorities, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if standing := t.keys.Standing().Get(); standing != t.authoritiesOf {
		authorities, err := t.Registry().Cluster.Authorities(t.keys)
		if err != nil {
			return authorities, err
		}
		t.authorities, t.authoritiesOf = authorities, standing
	}
	return t.authorities, nil
}

// NodeStatuses returns the cluster's settings and members, and every registered node.
func (l *Leader) NodeStatuses() (wire.Assignment, []wire.PeerStatus, error) {
	t, err := l.CurrentTerm()
	if err != nil {
		return wire.Assignment{}, nil, err
	}
	current := t.snapshot.Get()
	return current.assignmentOf(t.self), t.NodeStatuses(current.registry), nil
}
