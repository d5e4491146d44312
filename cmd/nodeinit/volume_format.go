//go:build !node

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newVolumeFormatCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:               "format NODE SERIAL",
		Short:             "Erase a second disk, so that it takes volumes",
		Long:              "Erase a disk that the seed names under `disks`, so that it takes volumes. A blank disk needs no command. One that is in use is refused.",
		Example:           "  nodeinit volume format pi-3 S4EVNX0N --seed ./home",
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: where.completeNode,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			node, err := c.answeringNode(args[0])
			if err != nil {
				return err
			}
			disk, err := c.FormatDisk(cmd.Context(), node.Address, api.FormatOrder{Serial: args[1], DryRun: true})
			if err == nil {
				err = consent.ask(cmd, fmt.Sprintf("On %s, this erases the disk %s. That cannot be undone.", node.Name, oneLine(disk)))
			}
			if err == nil {
				_, err = c.FormatDisk(cmd.Context(), node.Address, api.FormatOrder{Serial: args[1]})
			}
			return err
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}
