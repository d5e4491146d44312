//go:build !node

package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"
)

func newBackupCommand() *cobra.Command {
	var where target
	var output string
	cmd := &cobra.Command{
		Use:     "backup -o FILE",
		Short:   "Save the cluster's state in one encrypted file",
		Long:    "Save the cluster's state in one encrypted file. With the seed, it is all that `nodeinit restore` needs. It does not hold the contents of volumes.",
		Example: "  nodeinit backup --seed ./home -o home.backup",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return err
			}
			err = writeNewFile(output, func(file *os.File) error {
				if err := c.Backup(cmd.Context(), leader, file); err != nil {
					return err
				}
				if _, err := file.Seek(0, io.SeekStart); err != nil {
					return err
				}
				_, err := c.CheckBackup(file)
				return err
			})
			if err == nil {
				where.noteRevocations(cmd, &c)
				cmd.PrintErrf("Wrote %s and read it back. Keep the seed too: only its token opens the file.\n", output)
			}
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "the new file to write")
	_ = cmd.MarkFlagRequired("output") // The flag exists.
	return cmd
}
