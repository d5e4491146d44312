//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// nodesAtOnce keeps a large cluster from swamping its registry or the operator's link.
const nodesAtOnce = 8

// nodeJob is work for one node.
type nodeJob[T any] func(ctx context.Context, client *api.Client, host string, report func(api.Progress)) (T, error)

// ifOff is what a node that does not answer means for a job.
type ifOff int

const (
	failsIfOff ifOff = iota
	catchesUpIfOff
)

// onEveryNode runs a job on all of the cluster's nodes, and prints each one's
// result as it comes. It goes on past a failure, and returns at least one result or an error.
func onEveryNode[T any](cmd *cobra.Command, where target, off ifOff, job nodeJob[T], describe func(T) []string) ([]T, error) {
	c, err := where.connect(cmd.Context())
	if err != nil {
		return nil, err
	}
	// Only the leader knows every node.
	if _, err := c.leader(); err != nil {
		return nil, err
	}
	board := newProgressBoard(cmd.ErrOrStderr())
	if off == catchesUpIfOff {
		c.status.Nodes = slices.DeleteFunc(c.status.Nodes, func(node api.Node) bool {
			if node.Has(codeNodeSilent) {
				board.print(cmd.ErrOrStderr(), node.Name, "it does not answer, and catches up when it is back")
			}
			return node.Has(codeNodeSilent)
		})
	}
	results, errs := make([]T, len(c.status.Nodes)), make([]error, len(c.status.Nodes))
	var jobs errgroup.Group
	jobs.SetLimit(nodesAtOnce)
	for i, node := range c.status.Nodes {
		jobs.Go(func() error {
			if errs[i] = errors.New("it does not answer"); !node.Has(codeNodeSilent) {
				results[i], errs[i] = job(cmd.Context(), c.Client, node.Address, func(p api.Progress) { board.update(node.Name, p) })
			}
			if errs[i] != nil {
				board.print(cmd.ErrOrStderr(), node.Name, errs[i].Error())
			} else {
				board.print(cmd.OutOrStdout(), node.Name, describe(results[i])...)
			}
			return nil
		})
	}
	_ = jobs.Wait() // The errors are in errs.
	var failed []string
	for i, node := range c.status.Nodes {
		if errs[i] != nil {
			failed = append(failed, node.Name)
		}
	}
	if len(failed) > 0 {
		return nil, fmt.Errorf("that failed on %s; it is safe to run again", strings.Join(failed, ", "))
	}
	return results, nil
}
