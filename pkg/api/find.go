package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const findTimeout = 8 * time.Second

// Find returns the host of a node to talk to. It tries the seed's VIP, peers and
// API names, and whatever answers a beacon on this machine's networks. A node
// with the full token that knows the cluster is preferred to any other.
func (c *Client) Find(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()

	results := make(chan candidate)
	var beaconErr error
	go func() {
		var tries sync.WaitGroup
		try := func(host string) {
			tries.Go(func() {
				select {
				case results <- c.try(ctx, host):
				case <-ctx.Done():
				}
			})
		}
		for _, host := range c.namedHosts() {
			try(host)
		}
		heard, err := beacon.Listen(ctx, c.config.Cluster, c.keys.GossipKeys()...)
		beaconErr = err
		for _, address := range heard[:min(len(heard), 8)] {
			try(address.String())
		}
		tries.Wait()
		close(results)
	}()

	var best candidate
	for result := range results {
		if result.rank == knowsCluster {
			return result.host, nil
		}
		if result.rank > best.rank || best.rank == silent && errors.Is(result.err, pki.ErrForeignPeer) {
			best = result
		}
	}
	switch {
	case best.rank > silent:
		return best.host, nil
	case best.err != nil:
		return "", fmt.Errorf("the node at %s is not of this seed's cluster: %w", best.host, best.err)
	case beaconErr != nil:
		return "", fmt.Errorf("no node of %q answers: %w", c.config.Cluster, beaconErr)
	}
	return "", fmt.Errorf("no node of %q answers on this machine's networks: power them on, name one with --node, or run `nodeinit doctor`", c.config.Cluster)
}

func (c *Client) namedHosts() []string {
	named := slices.Concat(c.config.Peers, c.config.APINames)
	if c.config.VIP.IsValid() {
		named = append(named, c.config.VIP.String())
	}
	return named
}

type candidate struct {
	host string
	rank int
	err  error
}

const (
	silent = iota
	answers
	hasFullToken
	knowsCluster
)

func (c *Client) try(ctx context.Context, host string) candidate {
	answer, err := rpc.Get[wire.Versioned[wire.Report]](ctx, c.peer, host, wire.RouteNode)
	switch {
	case err != nil:
		return candidate{host, silent, err}
	case !answer.From.Full:
		return candidate{host, answers, nil}
	case answer.Body.Value.ClusterID == "":
		return candidate{host, hasFullToken, nil}
	}
	return candidate{host, knowsCluster, nil}
}
