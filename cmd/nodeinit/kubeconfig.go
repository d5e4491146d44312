package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
			client, host, err := where.connect(ctx)
			if err != nil {
				return err
			}
			kubeconfig, err := client.Kubeconfig(ctx, host)
			if err != nil {
				return err
			}
			if output == "" {
				_, err = cmd.OutOrStdout().Write(kubeconfig)
				return err
			}
			return writeNewFile(output, kubeconfig)
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new file instead of standard output")
	return cmd
}

// writeNewFile never overwrites: the file may hold the only keys to other clusters.
func writeNewFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists and is left as it is: remove it, or name another file", path)
	}
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
