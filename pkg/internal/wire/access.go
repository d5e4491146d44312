package wire

import (
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// The routes for people's credentials. The leader answers them.
const (
	// RouteAccess lists them, and takes an AccessOrder for a new one.
	RouteAccess = "/v1/access"
	RouteRevoke = "/v1/access/revoke"
)

// AccessOrder asks for a kubeconfig. What it leaves out is as in the person's last one, or else the default.
type AccessOrder struct {
	// User is empty for the plain administrator.
	User      string        `json:"user,omitempty"`
	Role      string        `json:"role,omitempty"`
	Namespace string        `json:"namespace,omitempty"`
	Lifetime  time.Duration `json:"lifetime,omitempty"`
}

// Credential stands for a person's kubeconfigs with one role in one place.
type Credential struct {
	User      string `json:"user"`
	Role      string `json:"role"`
	Namespace string `json:"namespace,omitempty"`
	// Serial and Token are those of the last one. Expires is the latest, in seconds since 1970.
	Serial  int64       `json:"serial"`
	Token   pki.TokenID `json:"token"`
	Expires int64       `json:"expires"`
}

// RevokeOrder is the message of RouteRevoke.
type RevokeOrder struct {
	User string `json:"user"`
}

// Audit words it for the log.
func (o RevokeOrder) Audit() (what string, changes bool) { return "user=" + o.User, true }

// Revoked is the answer.
type Revoked struct {
	// Unconfirmed are voters that run, and have not said that they refuse the person. Those that are Off will before they serve.
	Unconfirmed []string `json:"unconfirmed,omitempty"`
	Off         []string `json:"off,omitempty"`
	// Unlisted is true of a name that the cluster did not know, as by a typing mistake or after a restore.
	Unlisted bool `json:"unlisted,omitempty"`
}
