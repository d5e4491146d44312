//go:build !node

package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func newLabMachinesCommand(verb, short string, do func(*lab.Lab, context.Context, ...string) error) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NODE...",
		Short:   short,
		Example: "  nodeinit lab " + verb + " n1 n2",
		Args:    cobra.MinimumNArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, names []string) error {
			return do(l, cmd.Context(), names...)
		}),
	}
}

func newLabOnCommand() *cobra.Command {
	var newAddress bool
	cmd := newLabMachinesCommand("on", "Power machines on", func(l *lab.Lab, ctx context.Context, names ...string) error {
		if newAddress {
			return l.On(ctx, lab.NewAddress, names...)
		}
		return l.On(ctx, lab.SameAddress, names...)
	})
	cmd.Flags().BoolVar(&newAddress, "new-address", false, "give each another DHCP lease")
	return cmd
}

// labSeedFlags choose how a machine's seed differs from the lab's.
type labSeedFlags struct {
	set      []string
	userData string
	none     bool
}

func (f *labSeedFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.set, "set", nil, labSetUsage)
	cmd.Flags().StringVar(&f.userData, "user-data", "", "use this `FILE` as the user-data, unchecked")
	cmd.Flags().BoolVar(&f.none, "no-seed", false, "give no seed at all")
	cmd.MarkFlagsMutuallyExclusive("set", "user-data", "no-seed")
}

func (f *labSeedFlags) seed() (lab.Seed, error) {
	if f.userData == "" {
		return lab.Seed{Set: f.set, None: f.none}, nil
	}
	content, err := os.ReadFile(f.userData)
	if err != nil {
		return lab.Seed{}, usageError{err}
	}
	files := seed.Files{"user-data": content}
	// A seed that cannot be read is given as it is.
	if s, err := seed.Read(f.userData); err == nil {
		for name, data := range s.Files {
			if config.IsChartFile(name) {
				files[name] = data
			}
		}
	}
	return lab.Seed{Files: files}, nil
}

func newLabSeedCommand() *cobra.Command {
	var flags labSeedFlags
	cmd := &cobra.Command{
		Use:     "seed NODE",
		Short:   "Replace the seed of a machine that is off; with no flag, by the lab's",
		Example: "  nodeinit lab seed n3 --set role=worker",
		Args:    cobra.ExactArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			seed, err := flags.seed()
			if err != nil {
				return err
			}
			return l.SetSeed(cmd.Context(), args[0], seed)
		}),
	}
	flags.register(cmd)
	return cmd
}
