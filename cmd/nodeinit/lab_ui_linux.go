//go:build !node

package main

import (
	"encoding/json"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

func newLabUICommand() *cobra.Command {
	var flags uiFlags
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "Show the lab's cluster in a browser",
		Example: "  nodeinit lab ui\n  nodeinit lab ui --no-open",
		Args:    cobra.NoArgs,
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, _ []string) error {
			backupDir, err := filepath.Abs(flags.backupDir)
			if err != nil {
				return err
			}
			// The dashboard runs on the lab's LAN, with a socket of this machine's loopback.
			listener, err := flags.listen()
			if err != nil {
				return err
			}
			defer func() { _ = listener.Close() }()
			socket, err := listener.File()
			if err != nil {
				return err
			}
			defer func() { _ = socket.Close() }()
			printed, output := io.Pipe()
			defer func() { _ = output.Close() }()
			go func() {
				var links uiLinks
				if json.NewDecoder(printed).Decode(&links) == nil {
					_ = flags.announce(cmd, links) // With no output, there is nobody to tell.
				}
				_, _ = io.Copy(io.Discard, printed)
			}()
			status, err := l.Exec(cmd.Context(), lab.Client, lab.Command{
				Args: []string{"nodeinit", "ui", "--inherit", "--backup-dir=" + backupDir}, Stdin: socket, Stdout: output, Stderr: unfiltered(cmd.ErrOrStderr()),
			})
			if cmd.Context().Err() != nil {
				return nil //nolint:nilerr // An interrupt is how it is meant to end.
			}
			return passStatus(status, err)
		}),
	}
	flags.add(cmd)
	return cmd
}
