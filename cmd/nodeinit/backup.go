//go:build !node

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newBackupCommand() *cobra.Command {
	var where target
	var output string
	var noVolumes bool
	cmd := &cobra.Command{
		Use:   "backup -o FILE",
		Short: "Save the cluster's objects, volumes and imported images in one encrypted file",
		Long: "Save the cluster's objects, volumes and imported images in one encrypted file. With the seed, it is all that `nodeinit restore` needs. " +
			"If a volume cannot be copied, the file is still written, and the command fails and names it.",
		Example: "  nodeinit backup --seed ./home -o home.backup",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			var saved api.SavedData
			err = writeNewFile(output, func(file *os.File) (err error) {
				if saved, err = writeBackup(cmd, c, file, noVolumes); err == nil {
					_, err = checkBackup(cmd, c.Client, file)
				}
				return err
			})
			if err != nil {
				return err
			}
			where.noteRevocations(cmd, &c)
			return reportSaved(cmd, output, saved)
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "the new file to write")
	cmd.Flags().BoolVar(&noVolumes, "no-volumes", false, "save only the objects, without volumes and images")
	_ = cmd.MarkFlagRequired("output") // The flag exists.
	cmd.AddCommand(newBackupListCommand())
	return cmd
}

func writeBackup(cmd *cobra.Command, c connection, file *os.File, noVolumes bool) (saved api.SavedData, _ error) {
	leader, err := c.leader()
	if err != nil {
		return saved, err
	}
	if !noVolumes {
		report, done := showProgress(cmd, c.status.Leader)
		saved, err = c.BackupWithData(cmd.Context(), leader, file, report)
		if done(); err == nil {
			return saved, nil
		} else if !errors.Is(err, api.ErrOldRelease) {
			return saved, fmt.Errorf("%w; it is safe to run again, and --no-volumes needs only etcd", err)
		}
		cmd.PrintErrln("The cluster's release cannot back up volumes or images, so the file has only the objects.")
	}
	return saved, c.Backup(cmd.Context(), leader, file)
}

// checkBackup reads all of a file.
func checkBackup(cmd *cobra.Command, client *api.Client, file *os.File) (*api.BackupFile, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	report, done := showProgress(cmd, "")
	defer done()
	opened, err := client.OpenBackup(interruptible{cmd.Context(), file}, info.Size(), report)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return opened, nil
}

func reportSaved(cmd *cobra.Command, output string, saved api.SavedData) error {
	cmd.PrintErrf("Wrote %s and read it back. Keep the seed too: only its token opens the file.\n", output)
	for _, what := range saved.Saved {
		cmd.PrintErrf("  It has the %s.\n", oneLine(what))
	}
	for _, missed := range saved.Missed {
		cmd.PrintErrf("  It lacks the %s: %s.\n", oneLine(missed.What), oneLine(missed.Why))
	}
	if slices.ContainsFunc(saved.Missed, func(missed api.Uncopied) bool { return !missed.OnPurpose }) {
		return fmt.Errorf("%s is incomplete; it restores all else", output)
	}
	return nil
}
