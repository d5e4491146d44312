//go:build !node

package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func newNotifyCommand() *cobra.Command {
	var where target
	test := &cobra.Command{
		Use:     "test",
		Short:   "Have the cluster send a test message, and call its heartbeat",
		Long:    "Have the cluster send a test message to notify.url, and call notify.heartbeat. A node does that, with the settings that it runs with, so run `nodeinit apply` first.",
		Example: "  nodeinit notify test --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			if leader, err := c.leader(); err == nil {
				c.host = leader
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), askTimeout)
			defer cancel()
			reached, err := c.TestAlerts(ctx, c.host)
			if err == nil && reached.Receiver != "" {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has taken a test message, as %s.\n", oneLine(reached.Receiver), oneLine(reached.Format))
			}
			if err == nil && reached.Heartbeat != "" {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has taken a heartbeat.\n", oneLine(reached.Heartbeat))
			}
			return err
		},
	}
	where.addFlags(test)
	return newGroupCommand("notify", "Check that alerts reach you", test)
}
