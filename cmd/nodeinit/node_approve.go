//go:build !node

package main

import (
	"fmt"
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
A MAC address can be approved before the machine is switched on.`,
		Example: "  nodeinit node approve new-1a2b3c --seed ./home --hostname pc-4",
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
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s (%s) is approved for an hour. If it has stopped trying to boot from the network, reset it.\n`nodeinit status --watch` shows it install and join.\n", approved.Name, approved.MAC)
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
	_, _ = fmt.Fprintln(table, "\nFROM THE NETWORK\tMAC\tSTATE\tARCH") // A Builder never fails.
	for _, n := range all {
		_, _ = fmt.Fprintln(table, strings.Join([]string{n.Name, n.MAC, string(n.State), n.Arch}, "\t"))
		if n.State == api.NewcomerWaiting && n.Note == "" {
			n.Note = "To install on it, run `nodeinit node approve " + n.Name + "`."
		}
		if n.Note != "" {
			fmt.Fprintf(&notes, "%s: %s\n", n.Name, oneLine(n.Note))
		}
	}
	_ = table.Flush()
	return text.String() + notes.String()
}
