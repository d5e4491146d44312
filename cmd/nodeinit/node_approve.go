//go:build !node

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func newNodeApproveCommand() *cobra.Command {
	var (
		where    target
		worker   bool
		hostname string
	)
	cmd := &cobra.Command{
		Use:   "approve NAME|MAC",
		Short: "Let a machine that boots from the network install and join",
		Long: `Give a seed to a machine that boots from the network. It then installs the
cluster's version on its blank disk, and joins. The cluster needs netboot: true.
A MAC address that is not listed yet is approved for the next hour.`,
		Example: "  nodeinit node approve new-3fa9c2e01b --seed ./home --hostname pc-4",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := newcomerSeed(where.seed, worker, hostname)
			if err != nil {
				return err
			}
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return err
			}
			approved, err := c.Approve(cmd.Context(), leader, args[0], files)
			if err != nil {
				return err
			}
			if approved.Name == "" {
				_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s gets its seed if it boots from the network within an hour, and the leader stays the same.\n", approved.MAC)
				return err
			}
			err = c.await(cmd, func(status api.Status) string {
				if slices.ContainsFunc(status.Newcomers, func(n api.Newcomer) bool { return n.Name == approved.Name && n.State == api.NewcomerInstalling }) {
					return ""
				}
				return approved.Name + " to fetch its seed"
			})
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has its seed. `nodeinit status --watch` shows it install and join.\n", approved.Name)
			}
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&worker, "worker", false, "give it the worker token, so that it never joins the control plane")
	cmd.Flags().StringVar(&hostname, "hostname", "", "the machine's `NAME`, instead of one that it picks")
	return cmd
}

// newcomerSeed has nothing that is about another machine, and never founds.
func newcomerSeed(path string, worker bool, hostname string) (seed.Files, error) {
	source, err := readSoundSeed(path)
	if err != nil {
		return nil, err
	}
	purpose := seed.ForJoining
	if worker {
		purpose = seed.ForWorkers
	}
	own, _, err := source.Derive(purpose)
	if err == nil {
		own, _, err = own.ForMachine(purpose, hostname)
	}
	if err != nil {
		return nil, usageError{err}
	}
	return own.Files, nil
}

func formatNewcomers(all []api.Newcomer) string {
	if len(all) == 0 {
		return ""
	}
	var text, notes strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nFROM THE NETWORK\tMAC\tSTATE\tMODEL") // A Builder never fails.
	for _, n := range all {
		_, _ = fmt.Fprintln(table, strings.Join([]string{cmp.Or(n.Name, "-"), n.MAC, string(n.State), oneLine(n.Model)}, "\t"))
		if n.State == api.NewcomerWaiting {
			n.Note = "If it is yours, run `nodeinit node approve " + n.Name + "`."
		}
		if n.Note != "" {
			fmt.Fprintf(&notes, "%s: %s\n", cmp.Or(n.Name, n.MAC), oneLine(n.Note))
		}
	}
	_ = table.Flush()
	return text.String() + notes.String()
}
