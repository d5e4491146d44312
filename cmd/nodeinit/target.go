package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// target is the flags by which a command finds its cluster.
type target struct {
	seed, node string
}

func (t *target) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&t.seed, "seed", ".", "the cluster's seed: a folder, a file or an image")
	cmd.Flags().StringVar(&t.node, "node", "", "ask the node at this address, instead of looking for one")
}

// connect returns a client and the host of a node.
func (t *target) connect(ctx context.Context) (*api.Client, string, error) {
	found, err := seed.Read(t.seed)
	if err != nil {
		return nil, "", usageError{err}
	}
	client, err := api.NewClient(found.Config, nil)
	if err != nil || t.node != "" {
		return client, t.node, err
	}
	host, err := client.Find(ctx)
	return client, host, err
}
