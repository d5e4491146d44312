//go:build !node

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newShutdownCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:   "shutdown",
		Short: "Switch the whole cluster off",
		Long: `Switch the whole cluster off: first the workers, and then the voters. Each machine
stops its pods in order. Nothing is drained, so all comes back as it was when the
machines are switched on. Edge nodes stay on.`,
		Example: "  nodeinit shutdown --seed ./home --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return fmt.Errorf("%w\nEach machine's power button also stops its pods in order", err)
			}
			var going []api.Node
			var names, edge []string
			for _, node := range c.status.Nodes {
				if node.Role == api.RoleEdge {
					edge = append(edge, node.Name)
				} else if !node.Has(codeNodeSilent) || node.Order != nil {
					going, names = append(going, node), append(names, node.Name)
				}
			}
			question := "These will be switched off, and need somebody to switch them on again: " + strings.Join(names, ", ") + "."
			if len(edge) > 0 {
				question += "\nThese edge nodes stay on: " + strings.Join(edge, ", ") + "."
			}
			if err := consent.ask(cmd, question); err != nil {
				return err
			}
			watched, unseen := reachable(cmd.Context(), c, going)
			missed, err := c.Halt(cmd.Context(), leader)
			if err != nil {
				return err
			}
			watched = slices.DeleteFunc(watched, func(n api.Node) bool { return slices.Contains(missed, n.Name) })
			if err := awaitSilence(cmd, c, watched); err != nil {
				return err
			}
			if len(missed) > 0 {
				return fmt.Errorf("%s did not get the order, being in a reboot or of an earlier release; use the power button", strings.Join(missed, ", "))
			}
			if len(unseen) > 0 {
				return fmt.Errorf("the order is given, but from here it cannot be seen when %s has stopped", strings.Join(unseen, ", "))
			}
			return nil
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}

// reachable sorts the machines that are on by whether this computer can ask them.
func reachable(ctx context.Context, c connection, nodes []api.Node) (watched []api.Node, unseen []string) {
	answers := make([]bool, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() { answers[i] = !node.Has(codeNodeSilent) && c.Answers(ctx, node.Address) })
	}
	asking.Wait()
	for i, node := range nodes {
		if answers[i] || node.Has(codeNodeSilent) && node.Order != nil && node.Order.Action != api.Shutdown {
			watched = append(watched, node)
		} else if !node.Has(codeNodeSilent) {
			unseen = append(unseen, node.Name)
		}
	}
	return watched, unseen
}

// awaitSilence asks each machine itself, since the leader goes too. A daemon answers until its machine's pods have stopped.
func awaitSilence(cmd *cobra.Command, c connection, nodes []api.Node) error {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*followTimeout)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
		still  []string
	)
	for _, node := range nodes {
		asking.Go(func() {
			// One question may go unanswered on a machine that is only busy.
			for missed := 0; missed < 2 && ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
				if missed++; c.Answers(ctx, node.Address) {
					missed = 0
				}
			}
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() != nil {
				still = append(still, node.Name)
			} else {
				cmd.PrintErrf("%s has stopped.\n", oneLine(node.Name))
			}
		})
	}
	asking.Wait()
	if len(still) > 0 {
		return fmt.Errorf("gave up waiting for %s; the order stands", strings.Join(slices.Sorted(slices.Values(still)), ", "))
	}
	cmd.PrintErrln("Leave the power on for some seconds more, until the disks are written.")
	return nil
}
