//go:build !node

package main

import (
	"errors"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

func newLabCommand() *cobra.Command {
	commands := []*cobra.Command{
		newLabUpCommand(), newLabAddCommand(), newLabDownCommand(),
		newLabOnCommand(), newLabSeedCommand(),
		newLabMachinesCommand("off", "Cut the power of machines, without warning", (*lab.Lab).Off),
		newLabMachinesCommand("reflash", "Put a blank disk in machines and power them on", (*lab.Lab).Reflash),
		newLabMachinesCommand("cut", "Unplug machines from the network", (*lab.Lab).Cut),
		newLabMachinesCommand("heal", "Plug machines in again", (*lab.Lab).Heal),
		newLabExecCommand(), newLabKubectlCommand(), newLabKubeconfigCommand(), newLabDNSCommand(),
		newLabStatusCommand(), newLabUICommand(), newLabConsoleCommand(),
		{
			Use:    "helper KIND SPEC",
			Hidden: true,
			Args:   cobra.ExactArgs(2),
			RunE: func(_ *cobra.Command, args []string) error {
				// A helper ends by signal like any other process; nothing watches the command's context.
				signal.Reset()
				return lab.Helper(args[0], args[1])
			},
		},
	}
	for _, command := range commands {
		run := command.RunE
		command.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if errors.Is(err, lab.ErrInvalid) {
				return usageError{err}
			}
			return err
		}
	}
	group := newGroupCommand("lab", "Run clusters on one Linux machine", commands...)
	group.PersistentFlags().String("name", lab.DefaultName, "which lab; several can run at once")
	return group
}

func labName(cmd *cobra.Command) string { return cmd.Flag("name").Value.String() }

// withLab makes a command's body out of one that needs a running lab.
func withLab(run func(*cobra.Command, *lab.Lab, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		l, err := lab.Open(labName(cmd), "")
		if err != nil {
			return err
		}
		return run(cmd, l, args)
	}
}
