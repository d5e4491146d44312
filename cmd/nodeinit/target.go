//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	// askTimeout bounds one question to a node.
	askTimeout = 30 * time.Second
	// followTimeout bounds the wait for a cluster to carry out an order.
	followTimeout = 15 * time.Minute
	followPeriod  = 250 * time.Millisecond
)

// target is the flags by which a command finds its cluster.
type target struct {
	seed, node string
	// found and history are set once the seed has been read.
	found   *seed.Seed
	history seed.History
}

func (t *target) addFlags(cmd *cobra.Command) {
	addSeedFlag(cmd, &t.seed)
	cmd.Flags().StringVar(&t.node, "node", "", "ask the node at this address, instead of looking for one")
}

func addSeedFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "seed", ".", "the cluster's seed: a folder, a file or an image")
}

// connection is a client, the host of a node, and the status that it gave.
type connection struct {
	*api.Client
	host   string
	status api.Status
}

func (t *target) client() (_ *api.Client, err error) {
	if t.found, err = seed.Read(t.seed); err != nil {
		return nil, usageError{err}
	}
	if t.history, err = seed.ReadHistory(t.seed, t.found.Config); err != nil {
		return nil, usageError{err}
	}
	client, err := api.NewClient(t.found.Config, nil)
	if err != nil {
		return nil, err
	}
	client.SetAuthor(author())
	return client, client.UseHistory(t.history)
}

// survey also asks the nodes of an earlier survey, which beacons may not reach.
func (t *target) survey(ctx context.Context, client *api.Client, earlier ...api.Node) api.Survey {
	var hosts []string
	if t.node != "" {
		hosts = append(hosts, t.node)
	}
	for _, node := range earlier {
		if node.Address != "" && !node.Has(codeNodeSilent) {
			hosts = append(hosts, node.Address)
		}
	}
	survey := client.Survey(ctx, hosts...)
	t.noteFounding(survey.Status)
	return survey
}

func (t *target) connect(ctx context.Context) (connection, error) {
	c, err := t.reach(ctx)
	if err == nil && t.history.Pending != "" && c.IsOurs(c.status.Rotation) && c.status.Rotation.HasDroppedTheOld() {
		_ = t.endRotation(c.Client) // The next command tries again.
	}
	return c, err
}

// reach is connect, but leaves the seed's folder as it is.
func (t *target) reach(ctx context.Context) (connection, error) {
	client, err := t.client()
	if err != nil {
		return connection{}, err
	}
	c := connection{Client: client, host: t.node}
	err = c.refresh(ctx)
	t.noteFounding(c.status)
	return c, err
}

// refresh asks for the status again, and looks for a node if it has none.
func (c *connection) refresh(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if c.host == "" {
		if c.host, err = c.Find(ctx); err != nil {
			return err
		}
	}
	c.status, err = c.Status(ctx, c.host)
	return err
}

// leader returns the leader's address.
func (c *connection) leader() (string, error) {
	if node, known := c.status.Node(c.status.Leader); known && node.Address != "" {
		return node.Address, nil
	}
	return "", errors.New("the cluster has no leader; `nodeinit status` says why")
}

func (c *connection) answeringNode(name string) (api.Node, error) {
	node, known := c.status.Node(name)
	if !known || node.Has(codeNodeSilent) {
		return node, fmt.Errorf("no node named %q answers; see `nodeinit status`", name)
	}
	return node, nil
}

// currentLeader asks for the status again first.
func (c *connection) currentLeader(ctx context.Context) (string, error) {
	if err := c.refresh(ctx); err != nil {
		return "", err
	}
	return c.leader()
}

// askLeader puts one question to the node that leads.
func askLeader[T any](ctx context.Context, c *connection, ask func(ctx context.Context, leader string) (T, error)) (none T, _ error) {
	leader, err := c.leader()
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return ask(ctx, leader)
}

// await follows the status, through any node that is up, until pending has nothing more to say.
func (c *connection) await(cmd *cobra.Command, pending func(api.Status) string) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), followTimeout)
	defer cancel()
	return c.follow(ctx, cmd, pending)
}

// follow is await for as long as ctx lasts.
func (c *connection) follow(ctx context.Context, cmd *cobra.Command, pending func(api.Status) string) error {
	hosts := []string{c.host}
	for _, node := range c.status.Nodes {
		if node.Address != "" && !node.Has(codeNodeSilent) {
			hosts = append(hosts, node.Address)
		}
	}
	said := ""
	for next := 0; ; {
		asking, cancel := context.WithTimeout(ctx, 5*time.Second)
		status, err := c.Status(asking, hosts[next%len(hosts)])
		cancel()
		waiting := "the cluster to have a leader"
		if err == nil && status.Leader != "" {
			if c.status, waiting = status, pending(status); waiting == "" {
				return nil
			}
		} else if next++; next%len(hosts) == 0 && ctx.Err() == nil {
			// The only voter may have come back at another address.
			if found, err := c.Find(ctx); err == nil && !slices.Contains(hosts, found) {
				hosts, next = append(hosts, found), len(hosts)
			}
		}
		if waiting != said {
			said = waiting
			cmd.PrintErrf("Waiting for %s.\n", waiting)
		}
		select {
		case <-time.After(followPeriod):
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting for %s; the order stands, and `nodeinit status` shows what is in its way", waiting)
		}
	}
}

// The conditions that commands act on.
const (
	codeNodeSilent     = "NodeSilent"
	codePledgeStranded = "PledgeStranded"
	codeEtcdFailing    = "EtcdFailing"
)
