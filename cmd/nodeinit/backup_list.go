//go:build !node

package main

import (
	"cmp"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

func newBackupListCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the scheduled backups",
		Long:    "List the scheduled backups of the objects, of each claim and of each imported image. Blank machines list those of the objects in the seed's bucket.",
		Example: "  nodeinit backup list --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			backups, err := c.Backups(cmd.Context(), restoreHost(c.status, c.host))
			if err != nil {
				return err
			}
			for _, unread := range backups.Unread {
				cmd.PrintErrf("Left out are those on %s\n", oneLine(unread))
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), backups)
			}
			rows := [][]string{{"OF", "TAKEN", "SIZE", "PLACE", "ID"}}
			for _, b := range backups.Objects {
				rows = append(rows, []string{"objects", formatTaken(b.Taken), humanize.IBytes(uint64(b.Bytes)), b.Place, b.Name})
			}
			for _, b := range backups.Copies {
				rows = append(rows, []string{cmp.Or(b.Claim, b.Image, "-"), formatTaken(b.Taken), humanize.IBytes(uint64(b.Bytes)), b.Place, b.ID})
			}
			return writeTable(cmd.OutOrStdout(), rows)
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

func formatTaken(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }
