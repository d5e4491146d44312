//go:build !node

package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

const rootExample = `  nodeinit init --cluster home --nodes 3 --vip 192.168.1.50 -o home
  sudo nodeinit flash nodeinit-arm64.raw.xz /dev/sdb --seed home
  nodeinit status --seed home --watch
  nodeinit kubeconfig --seed home --merge
  nodeinit apply --seed home`

// addOperatorCommands adds those for a laptop, by task.
func addOperatorCommands(root *cobra.Command) {
	for _, task := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Set up:", []*cobra.Command{newInitCommand(), newSeedCommand(), newFlashCommand(), newKubeconfigCommand(), newJoinCommand()}},
		{"Look:", []*cobra.Command{newStatusCommand(), newUICommand(), newDoctorCommand(), newLogsCommand(), newNotifyCommand(), newSupportCommand()}},
		{"Change:", []*cobra.Command{
			newApplyCommand(), newConfigCommand(), newNodeCommand(), newImageCommand(), newUpgradeCommand(), newRollbackCommand(), newShutdownCommand(),
		}},
		{"Let in and shut out:", []*cobra.Command{newAccessCommand(), newCACommand(), newRotateCommand()}},
		{"Keep data safe:", []*cobra.Command{newBackupCommand(), newRestoreCommand(), newRecoverCommand(), newVolumeCommand()}},
		{"Try it out:", []*cobra.Command{newLabCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: task.title, Title: task.title})
		for _, command := range task.commands {
			command.GroupID = task.title
			root.AddCommand(command)
		}
	}
}

// newGroupCommand returns a command that only holds others. Left to itself,
// cobra answers a mistyped subcommand with help and success.
func newGroupCommand(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   use,
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError{fmt.Errorf("unknown command %q; see `%s --help`", args[0], cmd.CommandPath())}
			}
			return cmd.Help()
		},
	}
	group.AddCommand(subcommands...)
	return group
}
