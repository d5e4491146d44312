//go:build node

package main

import "github.com/spf13/cobra"

const rootExample = "  # This is a node's build. For status, logs and all other commands, run nodeinit on your own computer."

// addOperatorCommands adds nothing, so that the image carries neither them nor the lab.
func addOperatorCommands(*cobra.Command) {}
