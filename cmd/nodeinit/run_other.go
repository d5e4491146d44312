//go:build !linux

package main

import "github.com/spf13/cobra"

// newUnitCommands returns nothing: nodes run Linux.
func newUnitCommands() []*cobra.Command { return nil }
