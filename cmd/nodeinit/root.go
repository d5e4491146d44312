package main

import "github.com/spf13/cobra"

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "nodeinit",
		Short:         "One image and one seed become a highly available Kubernetes cluster",
		Example:       rootExample,
		Version:       currentVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newVersionCommand())
	addOperatorCommands(root)
	root.AddCommand(newUnitCommands()...)
	return root
}
