//go:build !node

package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newVolumeExportCommand() *cobra.Command {
	var where target
	var output string
	cmd := &cobra.Command{
		Use:     "export NAMESPACE/CLAIM -o FILE",
		Short:   "Copy a claim's files into a tar file",
		Long:    "Copy a claim's files into a tar file, from one point in time, while its pods run. The file is not encrypted. An ID from `volume list` may stand for the name.",
		Example: "  nodeinit volume export shop/data --seed ./home -o data.tar",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, volume, err := chooseVolume(cmd, where, args[0], api.VolumeInUse, api.VolumeReleased, api.VolumeOrphaned, api.VolumeUnknown)
			if err != nil {
				return err
			}
			node, _ := c.status.Node(volume.Node)
			report, done := showProgress(cmd, volume.Node)
			defer done()
			return writeNewFile(output, func(file *os.File) error {
				return c.ExportVolume(cmd.Context(), node.Address, volume, &meteredWriter{to: file, wrote: func(total int64) {
					report(api.Progress{Done: total, Total: max(total, volume.Bytes)})
				}})
			})
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "the new file to write")
	_ = cmd.MarkFlagRequired("output") // The flag exists.
	return cmd
}

// meteredWriter reports each further MiB.
type meteredWriter struct {
	to    io.Writer
	wrote func(total int64)
	total int64
}

func (m *meteredWriter) Write(p []byte) (int, error) {
	n, err := m.to.Write(p)
	before := m.total
	if m.total += int64(n); m.total>>20 != before>>20 {
		m.wrote(m.total)
	}
	return n, err
}
