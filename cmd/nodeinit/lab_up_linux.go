//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/lab"
)

const labSetUsage = "change a key of the nodeinit block, as `KEY=VALUE`; dots nest, an empty value removes"

// labMachineFlags are the flags that `lab up` and `lab add` share.
type labMachineFlags struct {
	site, image, system string
	diskMiB, memoryMiB  uint32
	off, noWait         bool
	timeout             time.Duration
}

func (f *labMachineFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.site, "site", string(lab.LAN), "the subnet: lan, routed, or edge, which is behind NAT")
	flags.Uint32Var(&f.diskMiB, "disk", 8192, "room for data on each disk, in `MiB`")
	flags.Uint32Var(&f.memoryMiB, "memory", 0, "the memory of each machine, in `MiB` (default: a container shares the host's, and a VM has 2048)")
	flags.BoolVar(&f.off, "off", false, "make the machines, but leave them off")
	flags.BoolVar(&f.noWait, "no-wait", false, "return once the machines have power")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long to wait for the cluster (default 5m, or 30m with a VM)")
}

func (f *labMachineFlags) machines(spec string, seed lab.Seed) ([]lab.Machine, error) {
	if f.timeout < 0 || f.diskMiB == 0 {
		return nil, usageError{errors.New("--timeout and --disk must be positive")}
	}
	machines, err := lab.ParseSpec(spec)
	for i := range machines {
		machines[i].Site, machines[i].DiskSize, machines[i].Off, machines[i].Seed = lab.Site(f.site), int64(f.diskMiB)<<20, f.off, seed
		machines[i].Image, machines[i].System, machines[i].Memory = f.image, f.system, int64(f.memoryMiB)<<20
	}
	return machines, err
}

func (f *labMachineFlags) wait(cmd *cobra.Command, l *lab.Lab) error {
	machines, err := l.Machines()
	if err != nil {
		return err
	}
	timeout := f.timeout
	if timeout == 0 {
		timeout = 5 * time.Minute
		if slices.ContainsFunc(machines, func(m lab.MachineStatus) bool { return m.Kind == lab.QEMU }) {
			timeout = lab.VMWait
		}
	}
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), timeout, fmt.Errorf("waited %s", timeout))
	defer cancel()
	start := time.Now()
	progress := func(summary string) { cmd.PrintErrf("%4.0fs  %s\n", time.Since(start).Seconds(), summary) }
	if err := l.WaitReady(ctx, progress); err != nil {
		return fmt.Errorf("%w\nThe lab is still running: look at it with `%s`, or remove it with `%s`", err, labHint(l, "status"), labHint(l, "down"))
	}
	progress("all nodes are Ready, and cluster DNS answers")
	return nil
}

func labHint(l *lab.Lab, command string) string {
	if l.Name() != lab.DefaultName {
		command = "--name " + l.Name() + " " + command
	}
	return "nodeinit lab " + command
}

func newLabUpCommand() *cobra.Command {
	var (
		options lab.Options
		spec    string
		shared  labMachineFlags
	)
	cmd := &cobra.Command{
		Use:     "up",
		Short:   "Start a lab and wait for its cluster",
		Example: "  nodeinit lab up --nodes 3\n  nodeinit lab up --nodes 3,qemu:amd64:uefi --set controlPlanes=1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			machines, err := shared.machines(spec, lab.Seed{})
			if err != nil {
				return err
			}
			options.Name = labName(cmd)
			l, err := lab.Up(cmd.Context(), options, machines...)
			if err != nil {
				return err
			}
			if !shared.noWait && !shared.off {
				if err := shared.wait(cmd, l); err != nil {
					return err
				}
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The lab is up. As root:\n  %s\n  %s\n  %s\n  %s\n",
				labHint(l, "status"), labHint(l, "kubectl -- get nodes"), labHint(l, "kubeconfig > kubeconfig"), labHint(l, "down"))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec, "nodes", "3", "the machines, as a `SPEC`: numbers of containers and qemu[:ARCH[:FIRMWARE]], with commas between")
	flags.StringArrayVar(&options.Set, "set", nil, labSetUsage)
	flags.StringVar(&options.Image, "image", "", "the raw image `FILE` (default $NODEINIT_IMAGE, or dist/nodeinit-ARCH.raw)")
	flags.StringVar(&options.Overlay, "overlay", "", "a `DIR` to lay over the root of containers at each power-on (default $NODEINIT_LAB_OVERLAY)")
	flags.BoolVar(&options.Uplink, "uplink", false, "add NAT through this machine, and upstream DNS")
	flags.BoolVar(&options.NoDNS, "no-dns", false, "make DHCP name no DNS server")
	shared.register(cmd)
	return cmd
}

func newLabAddCommand() *cobra.Command {
	var (
		shared labMachineFlags
		seed   labSeedFlags
	)
	cmd := &cobra.Command{
		Use:     "add SPEC",
		Short:   "Add blank machines, and wait for those that can join",
		Example: "  nodeinit lab add 2\n  nodeinit lab add 1 --site edge --set role=edge",
		Args:    cobra.ExactArgs(1),
		RunE: withLab(func(cmd *cobra.Command, l *lab.Lab, args []string) error {
			chosen, err := seed.seed()
			if err != nil {
				return err
			}
			machines, err := shared.machines(args[0], chosen)
			if err != nil {
				return err
			}
			names, err := l.Add(cmd.Context(), machines...)
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(cmd.OutOrStdout(), strings.Join(names, " ")); err != nil {
				return err
			}
			if first, err := l.Machine(names[0]); err != nil || !first.Member || shared.off || shared.noWait {
				return err
			}
			return shared.wait(cmd, l)
		}),
	}
	shared.register(cmd)
	seed.register(cmd)
	cmd.Flags().StringVar(&shared.image, "image", "", "a raw image `FILE` to flash them with, instead of the lab's")
	cmd.Flags().StringVar(&shared.system, "system", "", "the absolute `DIR` of another Linux to boot, such as debootstrap makes")
	return cmd
}

func newLabDownCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "down",
		Short:   "End the lab and remove all of it",
		Example: "  nodeinit lab down",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := lab.Down(cmd.Context(), labName(cmd))
			if errors.Is(err, lab.ErrNotFound) {
				cmd.PrintErrf("There is no lab named %q.\n", labName(cmd))
				return nil
			}
			return err
		},
	}
}
