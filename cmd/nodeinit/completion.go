//go:build !node

package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completeTimeout keeps a shell from hanging on a cluster that is off.
const completeTimeout = 3 * time.Second

// completeNode offers the nodes' names as a command's first argument.
func (t *target) completeNode(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
	defer cancel()
	c, _ := t.connect(ctx) // Without an answer there is nothing to offer.
	var names []cobra.Completion
	for _, node := range c.status.Nodes {
		if strings.HasPrefix(node.Name, typed) {
			names = append(names, cobra.CompletionWithDesc(oneLine(node.Name), node.Role))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func addMachineFlag(cmd *cobra.Command, where *target, name *string, usage string) {
	cmd.Flags().StringVar(name, "machine", "", usage)
	_ = cmd.RegisterFlagCompletionFunc("machine", where.completeNode) // The flag exists.
}
