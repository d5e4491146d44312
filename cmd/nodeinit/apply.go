//go:build !node

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/kubeconfig"
	"github.com/nodeinit/nodeinit/pkg/api"
)

func newApplyCommand() *cobra.Command {
	var change configChange
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make the running cluster follow the seed",
		Long: `Make the running cluster follow the seed. It shows the difference and what that
restarts, asks, and rolls it out. One machine goes first. If a machine fails
with the change, it goes back by itself, and so does the cluster.`,
		Example: "  nodeinit apply --seed ./home\n  nodeinit apply --seed ./home --dry-run\n  nodeinit apply --seed ./pi-3 --machine pi-3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if change.order.Seed, err = readSoundSeed(change.where.seed); err != nil {
				return err
			}
			for _, warning := range change.order.Seed.Warnings {
				cmd.PrintErrln("Passed over:", oneLine(warning))
			}
			if ignored := change.order.Seed.Ignored; len(ignored) > 0 {
				cmd.PrintErrln("Ignored:", oneLine(strings.Join(ignored, ", ")))
			}
			return change.run(cmd)
		},
	}
	change.addFlags(cmd)
	addMachineFlag(cmd, &change.where, &change.order.Machine, "make only this machine follow the seed")
	cmd.Flags().BoolVar(&change.overwrite, "overwrite", false, "go on although that replaces changes which this seed has not seen")
	return cmd
}

// configChange is what `apply` and `config undo` have in common.
type configChange struct {
	where             target
	consent           consent
	order             api.ApplyOrder
	dryRun, overwrite bool
}

func (c *configChange) addFlags(cmd *cobra.Command) {
	c.where.addFlags(cmd)
	c.consent.addFlags(cmd)
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "only show the difference")
}

func (c *configChange) run(cmd *cobra.Command) error {
	conn, err := c.where.connect(cmd.Context())
	if errors.Is(err, api.ErrForeignSeed) {
		return fmt.Errorf("%w\n`cluster` cannot change after founding, and `token` only by `nodeinit rotate`: put both back, or copy the token from the seed that was rotated", err)
	} else if err != nil {
		return err
	}
	base := readBase(c.where.seed, conn.status.ClusterID, c.order.Machine)
	c.order.Author, c.order.Base, c.order.DryRun = author(), base.seed, true
	plan, err := c.give(cmd.Context(), &conn)
	if err != nil {
		return err
	}
	cmd.Print(formatConfigPlan(plan))
	if err := c.checkBase(plan, base); err != nil || c.dryRun {
		return err
	}
	if plan.Changed {
		if err := c.consent.ask(cmd, describeOutage(plan, conn.status)); err != nil {
			return err
		}
	}
	oldVIP := conn.status.VIP.Address
	c.order.DryRun, c.order.Expect = false, plan.Revision
	if plan, err = c.give(cmd.Context(), &conn); err != nil {
		return err
	}
	if !c.order.Undo || base.seed >= plan.Undoes {
		base.write(cmd, plan.Revision)
	}
	err = followConfig(cmd, &conn, plan)
	if cmd.Context().Err() == nil {
		moveKubeconfigs(cmd, &conn, oldVIP)
	} else if slices.ContainsFunc(plan.Changes, func(c api.ConfigChange) bool { return c.Key == "vip" }) {
		cmd.PrintErrln("Once the VIP has moved, run `nodeinit kubeconfig --merge`.")
	}
	return err
}

// give waits out a leader that is new, or a cluster that has only just been founded.
func (c *configChange) give(ctx context.Context, conn *connection) (plan api.ConfigPlan, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 4*askTimeout)
	defer cancel()
	for began := time.Now(); ; {
		leader, err := conn.leader()
		if err == nil {
			plan, err = conn.Apply(ctx, leader, c.order)
		}
		// An order that may have got through is not given twice.
		if err == nil || !c.order.DryRun || !api.MayPass(err) || time.Since(began) > 10*time.Second {
			return plan, err
		}
		time.Sleep(500 * time.Millisecond)
		_ = conn.refresh(ctx) // The next try says what is wrong.
	}
}

// checkBase refuses to replace what neither this seed nor, for a seed that was never applied, its user has seen.
func (c *configChange) checkBase(plan api.ConfigPlan, base base) error {
	unseen := slices.ContainsFunc(plan.Overwrites, func(r api.Revision) bool { return base.seed > 0 || r.Number > base.user })
	if !unseen || c.overwrite {
		return nil
	}
	return errors.New("nothing was changed, because this seed would replace changes that it has not seen\n" +
		"Bring them into it (`nodeinit config show` has all but the secrets), and add --overwrite for those that you mean to replace")
}

func author() string {
	name := "somebody"
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // The name will do.
	return strings.TrimSuffix(name+"@"+host, "@")
}

// moveKubeconfigs has kubectl follow a VIP that has changed.
func moveKubeconfigs(cmd *cobra.Command, conn *connection, oldVIP string) {
	if oldVIP == "" || conn.status.VIP.Address == oldVIP {
		return
	}
	leader, err := conn.leader()
	var fresh []byte
	if err == nil {
		fresh, err = conn.Kubeconfig(cmd.Context(), leader)
	}
	paths, pathsErr := kubeconfig.DefaultPaths()
	if err = cmp.Or(err, pathsErr); err != nil {
		paths = nil
		cmd.PrintErrf("No kubeconfig was changed: %v.\n", err)
	}
	for _, path := range paths {
		if moved, err := kubeconfig.Move(path, oldVIP, fresh); err != nil {
			cmd.PrintErrf("%s is left as it is: %v.\n", path, err)
		} else if moved {
			cmd.PrintErrf("%s now leads to the new address.\n", path)
		}
	}
	cmd.PrintErrf("Nothing answers at %s any more. Change that address in any other kubeconfig, also on nodes that joined by kubeadm.\n", oldVIP)
}
