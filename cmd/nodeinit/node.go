//go:build !node

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newNodeCommand() *cobra.Command {
	return newGroupCommand("node", "Approve, reboot, shut down, rename or remove a node safely",
		newNodeApproveCommand(),
		newNodeOrderCommand(api.Remove, "Take a node out of the cluster for good",
			"%s will be drained and taken out of the cluster. Its volumes stay on its disk, but no pod can use them. It erases its token and its backups."),
		newNodeOrderCommand(api.Reset, "Wipe a node, which then joins as a new one",
			"%s will be drained, removed and wiped: its identity, its copy of etcd, its images, its pods' files and its local volumes."),
		newNodeOrderCommand(api.Reboot, "Reboot a node", ""),
		newNodeOrderCommand(api.Shutdown, "Switch a node off",
			"%s will be drained and switched off, and needs somebody to switch it on again. Pods with volumes on it wait until then."),
		newNodeOrderCommand(api.Rename, "Give a node another name",
			"%s will be drained, and reboots under its new name. Its volumes, labels and taints follow it. Pods that select it by its old name will not."),
	)
}

// newNodeOrderCommand asks first. Without consequences to state, it does so only if a pod would end for good.
func newNodeOrderCommand(action api.NodeAction, short, consequences string) *cobra.Command {
	var where target
	var consent consent
	order := api.NodeOrder{Action: action}
	cmd := &cobra.Command{
		Use:               string(action) + " NAME",
		Short:             short,
		Long:              short + ". It is drained first, and a step that would lose the quorum is refused.",
		Example:           fmt.Sprintf("  nodeinit node %s pi-3 --seed ./home", action),
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: where.completeNode,
		RunE: func(cmd *cobra.Command, args []string) error {
			if order.Name = args[0]; action == api.Rename {
				order.NewName = args[1]
			}
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return err
			}
			stakes := func(ctx context.Context) (api.Stakes, error) { return c.StakesOn(ctx, leader, order.Name) }
			var question string
			if consequences != "" {
				question = fmt.Sprintf(consequences, order.Name) + describeStakes(cmd.Context(), "On it are", stakes)
			} else {
				question = describeRebootStakes(cmd.Context(), stakes)
			}
			if question != "" {
				if err := consent.ask(cmd, question); err != nil {
					return err
				}
			}
			before, _ := c.status.Node(order.Name)
			watched := action == api.Shutdown && before.Role != api.RoleEdge && c.Answers(cmd.Context(), before.Address)
			cmd.PrintErrf("Checking the quorum and draining %s.\n", order.Name)
			if err := orderNode(cmd, c, leader, order); err != nil {
				return err
			}
			if watched {
				return awaitSilence(cmd, c, []api.Node{before})
			}
			err = c.await(cmd, func(status api.Status) string { return pendingOrder(order, before, status) })
			if err == nil && (action == api.Remove || action == api.Reset) {
				where.noteRevocations(cmd, &c)
			}
			if err == nil && action == api.Remove && before.Has(codeNodeSilent) {
				cmd.PrintErrf("%s is refused from now on. If somebody else has its disk, they also have its token: run `nodeinit rotate --stolen`.\n", order.Name)
			}
			return err
		},
	}
	if action == api.Rename {
		cmd.Use, cmd.Example, cmd.Args = "rename OLD NEW", "  nodeinit node rename pi-3 cellar --seed ./home", cobra.ExactArgs(2)
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	cmd.Flags().BoolVar(&order.NoDrain, "no-drain", false, "skip the drain, and nothing else")
	cmd.Flags().BoolVar(&order.Force, "force", false, "skip the drain, let the only voter or the last good copy of a mirrored volume go down, and reset a node that has volumes")
	return cmd
}

// orderNode gives the order, and says meanwhile what it waits for.
func orderNode(cmd *cobra.Command, c connection, leader string, order api.NodeOrder) error {
	done := make(chan error, 1)
	go func() { done <- c.OrderNode(cmd.Context(), leader, order) }()
	for said := ""; ; {
		select {
		case err := <-done:
			return err
		case <-time.After(5 * time.Second):
		}
		if c.refresh(cmd.Context()) != nil {
			continue // The order itself says how it ends.
		}
		if node, _ := c.status.Node(order.Name); node.Order != nil && node.Order.Waiting != "" && node.Order.Waiting != said {
			said = node.Order.Waiting
			cmd.PrintErrf("Waiting: %s.\n", said)
		}
	}
}

// pendingOrder says what is still to happen to a node.
func pendingOrder(order api.NodeOrder, before api.Node, status api.Status) string {
	order.Name = cmp.Or(order.NewName, order.Name)
	now, listed := status.Node(order.Name)
	leaves := order.Action == api.Remove || order.Action == api.Reset
	switch {
	case leaves && listed && now.ID == before.ID:
		return order.Name + " to leave"
	case order.Action == api.Shutdown && now.Boot == before.Boot:
		return order.Name + " to stop"
	case leaves || order.Action == api.Shutdown:
		return ""
	case now.Boot == before.Boot || now.Boot == "":
		return order.Name + " to reboot"
	case !now.Ready || now.Order != nil && now.Order.Stage != "waiting":
		return order.Name + " to be Ready"
	}
	return ""
}
