package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
)

func newKubeconfigCommand() *cobra.Command {
	var where target
	var output string
	cmd := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Get an administrator's kubeconfig",
		Long:    "Get an administrator's kubeconfig. It is taken only from a node that proves the seed's token.",
		Example: "  nodeinit kubeconfig --seed ./home -o home.kubeconfig\n  KUBECONFIG=home.kubeconfig kubectl get nodes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), askTimeout)
			defer cancel()
			c, err := where.connect(ctx)
			if err != nil {
				return err
			}
			kubeconfig, err := c.Kubeconfig(ctx, c.host)
			if err != nil {
				return err
			}
			if output == "" {
				_, err = cmd.OutOrStdout().Write(kubeconfig)
				return err
			}
			return writeNewFile(output, func(file *os.File) error {
				_, err := file.Write(kubeconfig)
				return err
			})
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new file instead of standard output")
	return cmd
}
