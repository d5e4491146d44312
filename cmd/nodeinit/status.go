//go:build !node

package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newStatusCommand() *cobra.Command {
	var where target
	var asJSON, watch bool
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the cluster's nodes and what is wrong with them",
		Long:    "Show the cluster's nodes and what is wrong with them. It works before founding, and while Kubernetes or etcd is down.",
		Example: "  nodeinit status --seed ./home --watch\n  nodeinit status --node 192.168.1.11 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return watchStatus(cmd, &where, asJSON)
			}
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), c.status)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), formatStatus(c.status))
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON; with --watch, one line for each change")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show each change until interrupted, from the first machine on")
	return cmd
}

func formatCondition(machine string, c api.Condition) string {
	return fmt.Sprintf("\n%s: %s [%s]\n  %s\n", oneLine(machine), oneLine(c.Cause), oneLine(c.Code), oneLine(c.Remedy))
}

func formatUncopied(all []api.Uncopied) (text string) {
	for _, uncopied := range all {
		text += fmt.Sprintf("  The %s: %s.\n", oneLine(uncopied.What), oneLine(uncopied.Why))
	}
	if text == "" {
		return ""
	}
	return "\nThis has no second copy, and would be lost with its machine:\n" + text
}

func formatStatus(status api.Status) string {
	var text strings.Builder
	if status.ClusterID == "" {
		text.WriteString("No cluster has been founded yet.\n")
	} else {
		fmt.Fprintf(&text, "Cluster %s, led by %s.\n", status.ClusterID, cmp.Or(status.Leader, "nobody"))
	}
	if status.VIP.Address != "" {
		fmt.Fprintf(&text, "VIP %s, held by %s.\n", status.VIP.Address, cmp.Or(status.VIP.Holder, "nobody"))
	}

	text.WriteString("\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tROLE\tREADY\tADDRESS\tARCH\tVERSION") // A Builder never fails.
	for _, node := range status.Nodes {
		ready := "no"
		if node.Ready {
			ready = "yes"
		}
		_, _ = fmt.Fprintln(table, strings.Join([]string{oneLine(node.Name), node.Role, ready, oneLine(node.Address), oneLine(node.Arch), oneLine(node.Version)}, "\t"))
	}
	_ = table.Flush()
	text.WriteString(formatUpgrade(status.Upgrade) + formatConfig(status) + formatRotation(status.Rotation) + formatMirrors(status.Mirrors) + formatUncopied(status.Uncopied) + formatNewcomers(status.Newcomers))

	for _, node := range status.Nodes {
		if order := node.Order; order != nil {
			fmt.Fprintf(&text, "\n%s: %s, %s\n", node.Name, order.Action, strings.TrimSuffix(order.Stage+": "+order.Waiting, ": "))
		}
		for _, condition := range node.Conditions {
			text.WriteString(formatCondition(node.Name, condition))
		}
	}
	return text.String()
}
