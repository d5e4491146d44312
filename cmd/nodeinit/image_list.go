//go:build !node

package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func newImageListCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the images, and the nodes that have each",
		Example: "  nodeinit image list --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			images, err := askLeader(cmd.Context(), &c, c.Images)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), images)
			}
			rows := [][]string{{"IMAGE", "DIGEST", "SOURCE", "NODES"}}
			for _, image := range images {
				source := map[bool]string{true: "import", false: "registry"}[image.Imported]
				rows = append(rows, []string{image.Name, fmt.Sprintf("%.19s", image.Digest), source, cmp.Or(strings.Join(image.Nodes, ", "), "none that answers")})
			}
			return writeTable(cmd.OutOrStdout(), rows)
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}
