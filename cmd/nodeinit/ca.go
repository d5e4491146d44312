//go:build !node

package main

import (
	"io"

	"github.com/spf13/cobra"
)

func newCACommand() *cobra.Command {
	var where target
	cmd := &cobra.Command{
		Use:   "ca",
		Short: "Print the root that browsers must trust for .local names",
		Long: `Print, as PEM, the root of the certificates that Ingresses get for names under
.local. It is constrained to such names, so a device that trusts it cannot be
fooled about any other.`,
		Example: "  nodeinit ca --seed ./home > home.crt",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			root, err := askLeader(cmd.Context(), &c, c.LocalCA)
			if err == nil {
				_, err = io.WriteString(cmd.OutOrStdout(), root)
			}
			return err
		},
	}
	where.addFlags(cmd)
	return cmd
}
