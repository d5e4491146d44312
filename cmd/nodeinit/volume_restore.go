//go:build !node

package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// latestBackup is the ID that stands for a claim's last one.
const latestBackup = "latest"

// volumeRestore is one run of the command.
type volumeRestore struct {
	where        target
	consent      consent
	backup, file string
	node         string
}

func newVolumeRestoreCommand() *cobra.Command {
	var r volumeRestore
	cmd := &cobra.Command{
		Use:   "restore NAMESPACE/CLAIM",
		Short: "Bring a claim's data back, from the trash or from a backup",
		Long: "Bring a claim back with its data, and if need be its namespace. It takes deleted or orphaned data if a node has any, and else the latest scheduled backup. " +
			"If the claim exists, its pods are restarted on that data, and its own goes to the trash. An ID from `volume list` may stand for the name.",
		Example: "  nodeinit volume restore shop/data --seed ./home\n  nodeinit volume restore shop/data --backup latest\n  nodeinit volume restore shop/data --file home.backup",
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return r.run(cmd, args[0]) },
	}
	r.where.addFlags(cmd)
	r.consent.addFlags(cmd)
	cmd.Flags().StringVar(&r.backup, "backup", "", "take the scheduled backup with this ID, or "+latestBackup)
	cmd.Flags().StringVar(&r.file, "file", "", "take the data from this backup file")
	cmd.Flags().StringVar(&r.node, "to", "", "the node to restore a backup on, instead of the claim's own")
	cmd.MarkFlagsMutuallyExclusive("backup", "file")
	return cmd
}

func (r *volumeRestore) run(cmd *cobra.Command, name string) error {
	c, err := r.where.connect(cmd.Context())
	if err != nil {
		return err
	}
	if r.backup+r.file+r.node != "" {
		return r.fromBackup(cmd, c, name)
	}
	all, err := c.volumes(cmd)
	if err != nil {
		return err
	}
	found, unfound := matchVolumes(all, name, api.VolumeDeleted, api.VolumeOrphaned, api.VolumeReleased)
	if unfound != nil {
		cmd.PrintErrf("Looking for a backup, since %v.\n", unfound)
		return r.fromBackup(cmd, c, name)
	}
	if err := showChoice(cmd, found); err != nil {
		return err
	}
	return r.giveToClaim(cmd, c, found[0], describeVolume(found[0]), func(string) (api.Volume, error) { return found[0], nil })
}

func (r *volumeRestore) fromBackup(cmd *cobra.Command, c connection, claim string) error {
	var file *api.BackupFile
	if r.file != "" {
		opened, done, err := openBackup(cmd, &c, r.file)
		if err != nil {
			return err
		}
		defer done()
		if file = opened; !file.HasData() {
			return errors.New(r.file + " holds no volumes")
		}
	}
	leader, err := c.leader()
	if err != nil {
		return err
	}
	order := api.FetchOrder{Claim: claim, ID: strings.TrimPrefix(r.backup, latestBackup), Node: r.node, DryRun: true}
	planned, err := c.FetchCopy(cmd.Context(), leader, file, order, nil)
	if err != nil {
		return err
	}
	order.ID, order.Node, order.DryRun = planned.Copy.ID, planned.Volume.Node, false
	return r.giveToClaim(cmd, c, planned.Volume, fmt.Sprintf("its backup of %s (%s)", formatTaken(planned.Copy.Taken), oneLine(planned.Copy.ID)), func(leader string) (api.Volume, error) {
		report, done := showProgress(cmd, c.status.Leader)
		defer done()
		fetched, err := c.FetchCopy(cmd.Context(), leader, file, order, report)
		return fetched.Volume, err
	})
}

// giveToClaim asks before the data is fetched, and the claim's pods run on until it is there.
func (r *volumeRestore) giveToClaim(cmd *cobra.Command, c connection, volume api.Volume, source string, fetch func(leader string) (api.Volume, error)) error {
	leader, err := c.leader()
	if err != nil {
		return err
	}
	plan, err := c.RestoreVolume(cmd.Context(), leader, api.RestoreOrder{Volume: volume, DryRun: true})
	claim := escaped(volume.Claim)
	if err == nil && plan.Replaces != "" {
		err = r.consent.ask(cmd, fmt.Sprintf("The claim %s exists, and will get the data in %s instead of its own. That goes to the trash, for a week or until its disk needs the room. Pods to be restarted: %s.",
			claim, source, cmp.Or(strings.Join(plan.Pods, ", "), "none")))
	}
	if err != nil {
		return err
	}
	cmd.PrintErrf("Restoring %s from %s.\n", claim, source)
	if volume, err = fetch(leader); err != nil {
		return err
	}
	if _, err := c.RestoreVolume(cmd.Context(), leader, api.RestoreOrder{Volume: volume, Replaces: plan.Replaces}); err != nil {
		return fmt.Errorf("%w; the data is kept as %s", err, escaped(volumeID(volume)))
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is back, on %s.\n", claim, volume.Node)
	return err
}
