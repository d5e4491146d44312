//go:build !node

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newConfigCommand() *cobra.Command {
	return newGroupCommand("config", "Show the cluster's configuration and its history, or take a change back",
		newConfigShowCommand(), newConfigHistoryCommand(), newConfigUndoCommand())
}

func newConfigShowCommand() *cobra.Command {
	var where target
	var machine string
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Show what the cluster or one machine runs with, without its secrets",
		Example: "  nodeinit config show --seed ./home\n  nodeinit config show --machine pi-3 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			shown, err := askLeader(cmd.Context(), &c, func(ctx context.Context, leader string) (api.ShownConfig, error) {
				return c.ShowConfig(ctx, leader, machine)
			})
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), shown)
			}
			cmd.Printf("# Revision %d\n", shown.Revision)
			for _, name := range slices.Sorted(maps.Keys(shown.Own)) {
				cmd.Printf("# %s has its own %s\n", oneLine(name), oneLine(strings.Join(shown.Own[name], ", ")))
			}
			encoder := yaml.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent(2)
			return errors.Join(encoder.Encode(shown.Seed), encoder.Close())
		},
	}
	where.addFlags(cmd)
	addMachineFlag(cmd, &where, &machine, "show what this machine runs with")
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

func newConfigHistoryCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "history",
		Short:   "List the changes to the configuration",
		Example: "  nodeinit config history --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			history, err := askLeader(cmd.Context(), &c, c.ConfigHistory)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), history)
			}
			cmd.Print(formatHistory(history))
			return nil
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

func formatHistory(history []api.Revision) string {
	var text, failures strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "REVISION\tTIME\tBY\tFOR\tSTATE\tCHANGE") // A Builder never fails.
	for _, r := range history {
		author, change := r.Author, strings.Join(r.Keys, ", ")
		switch r.Kind {
		case "first":
			author, change = "the card of "+author, "the first"
		case "card":
			author = "the card of " + author
		case "undo":
			change = fmt.Sprintf("undoes %d: %s", r.Undoes, change)
		}
		_, _ = fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%s\n", r.Number, r.Time.Local().Format(time.DateTime), oneLine(author), oneLine(cmp.Or(r.Machine, "all")), r.State, oneLine(change))
		if r.Failure != "" {
			fmt.Fprintf(&failures, "\nRevision %d: %s\n", r.Number, oneLine(r.Failure))
		}
	}
	_ = table.Flush()
	return text.String() + failures.String()
}

func newConfigUndoCommand() *cobra.Command {
	change := configChange{order: api.ApplyOrder{Undo: true}}
	cmd := &cobra.Command{
		Use:     "undo",
		Short:   "Take back the last change that is in force",
		Long:    "Take back the last change that is in force, also one that is still being rolled out. Each further undo goes back by one more. Your seed's files are left as they are.",
		Example: "  nodeinit config undo --seed ./home",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return change.run(cmd) },
	}
	change.addFlags(cmd)
	return cmd
}
