package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Administrator is the user of the plain kubeconfig.
const Administrator = "nodeinit-admin"

// The roles that a person can have. They are Kubernetes' ClusterRoles of these names; without a namespace, admin is cluster-admin.
const (
	AccessView  = "view"
	AccessEdit  = "edit"
	AccessAdmin = "admin"
)

// AccessOrder asks for a kubeconfig. Without a role and a namespace, a person gets those of their last one, or else view.
type AccessOrder struct {
	// User is empty for the Administrator.
	User, Role, Namespace string
	// Lifetime is by default a year, and ten for the Administrator.
	Lifetime time.Duration
}

// The states of a Credential.
const (
	CredentialValid   = "valid"
	CredentialExpired = "expired"
	// CredentialReplaced is from before a rotation. The person is kept, and needs a new kubeconfig.
	CredentialReplaced = "replaced"
)

// Credential stands for a person's kubeconfigs with one role in one place.
type Credential struct {
	User string `json:"user"`
	Role string `json:"role"`
	// Namespace is empty for all of them.
	Namespace string `json:"namespace"`
	// Expires is zero for the Administrator, whose kubeconfigs are not listed one by one.
	Expires time.Time `json:"expires,omitzero"`
	State   string    `json:"state"`
}

// Revocations say who is shut out. Their content is not part of the API.
type Revocations = cluster.Revocations

// Access is who has a way in, besides the cluster's own machines.
type Access struct {
	ClusterID   string       `json:"clusterID"`
	Credentials []Credential `json:"credentials"`
	// ForeignNodes have joined by kubeadm.
	ForeignNodes []string    `json:"foreignNodes,omitempty"`
	Revoked      Revocations `json:"revoked,omitzero"`
}

// ErrOldRelease is the answer of a cluster whose release knows neither people nor rotations.
var ErrOldRelease error = &rpc.Refusal{Status: http.StatusNotFound, Code: "OldRelease", Reason: "the cluster's release cannot do that; run `nodeinit upgrade` first"}

// newOrder is order for a route that the first release lacks.
func (c *Client) newOrder(host string, call func() error) error {
	err := c.order(host, call)
	if refusal, is := errors.AsType[*rpc.Refusal](err); is && refusal.Status == http.StatusNotFound {
		return ErrOldRelease
	}
	return err
}

// KubeconfigFor asks the leader at host for a credential that can be revoked by its name.
func (c *Client) KubeconfigFor(ctx context.Context, host string, order AccessOrder) ([]byte, error) {
	var answer wire.Kubeconfig
	err := c.newOrder(host, func() (err error) {
		answer, err = rpc.Trusted(rpc.Post[wire.Kubeconfig](ctx, c.peer, host, wire.RouteAccess, wire.AccessOrder(order)))
		return err
	})
	return []byte(answer.YAML), err
}

// Access asks the leader at host.
func (c *Client) Access(ctx context.Context, host string) (access Access, _ error) {
	err := c.newOrder(host, func() (err error) {
		access, err = rpc.Trusted(rpc.Get[Access](ctx, c.peer, host, wire.RouteAccess))
		return err
	})
	return access, err
}

// Revoked is how far a revocation has got.
type Revoked struct {
	// Unconfirmed are voters that run, and have not said that they refuse the person. Those that are Off will before they serve.
	Unconfirmed, Off []string
	// Unlisted is true of a name that the cluster did not know, as by a typing mistake or after a restore.
	Unlisted bool
}

// Revoke has the leader at host void every kubeconfig that a person has got. It returns once the API servers refuse those, or after 5 s.
func (c *Client) Revoke(ctx context.Context, host, user string) (Revoked, error) {
	var answer wire.Revoked
	err := c.newOrder(host, func() (err error) {
		answer, err = rpc.Trusted(rpc.Post[wire.Revoked](ctx, c.peer, host, wire.RouteRevoke, wire.RevokeOrder{User: user}))
		return err
	})
	return Revoked(answer), err
}
