package api

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Client talks to the nodes of one cluster. Both sides prove the seed's token,
// so an answer never comes from a stranger.
type Client struct {
	config config.Config
	keys   *pki.Keyring
	peer   *rpc.Client
}

// NewClient returns a client for the cluster that a seed describes. A nil dial
// uses this machine's network.
func NewClient(cfg config.Config, dial func(ctx context.Context, network, address string) (net.Conn, error)) (*Client, error) {
	keys, err := pki.NewKeyring(cfg.Cluster, string(cfg.Token))
	if err != nil {
		return nil, err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	client, err := rpc.NewClient(keys, key, dial)
	if err != nil {
		return nil, err
	}
	return &Client{config: cfg, keys: keys, peer: client}, nil
}

// SetAuthor names the caller in the audit log. It comes before the first call.
func (c *Client) SetAuthor(name string) { c.peer.Author = name }

// Status asks the node at host, an address or a name, for the cluster's status.
func (c *Client) Status(ctx context.Context, host string) (Status, error) {
	answer, err := rpc.Get[Status](ctx, c.peer, host, wire.RouteStatus)
	if err != nil {
		return Status{}, fmt.Errorf("ask %s: %w", host, err)
	}
	if leader, known := answer.Body.Node(answer.Body.Leader); known {
		c.peer.SetLeader(leader.Address)
	}
	return answer.Body, nil
}

// Answers reports whether the daemon at host does, within a few seconds.
func (c *Client) Answers(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	return c.try(ctx, host).rank != silent
}

// ErrForeignSeed is in the error of a call to a node with another token or cluster name.
var ErrForeignSeed = pki.ErrForeignPeer

// MayPass is false for a refusal that a node would give again.
func MayPass(err error) bool {
	refusal, refused := errors.AsType[*rpc.Refusal](err)
	return !refused || refusal.Status == http.StatusServiceUnavailable
}

// Kubeconfig asks the node at host for a new administrator's kubeconfig.
func (c *Client) Kubeconfig(ctx context.Context, host string) ([]byte, error) {
	answer, err := rpc.Trusted(rpc.Post[wire.Kubeconfig](ctx, c.peer, host, wire.RouteKubeconfig, struct{}{}))
	if err != nil {
		return nil, fmt.Errorf("ask %s: %w", host, err)
	}
	return []byte(answer.YAML), nil
}
