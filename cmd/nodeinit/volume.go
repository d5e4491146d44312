//go:build !node

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// volumeListTimeout gives a node the time to measure its trash.
const volumeListTimeout = 2 * time.Minute

func newVolumeCommand() *cobra.Command {
	return newGroupCommand("volume", "List volumes, copy them, mirror them, and bring them back",
		newVolumeListCommand(), newVolumeRestoreCommand(), newVolumeExportCommand(), newVolumeDiscardCommand(), newVolumeAcceptCommand(), newVolumeFormatCommand(),
		newVolumeMirrorCommand(), newVolumePromoteCommand())
}

// volumes asks every node, and names those that do not answer. A claim's latest data comes first.
func (c *connection) volumes(cmd *cobra.Command) ([]api.Volume, error) {
	all, unread, err := c.askForVolumes(cmd.Context())
	for _, line := range unread {
		cmd.PrintErrln(line)
	}
	return all, err
}

func (c *connection) askForVolumes(ctx context.Context) (_ []api.Volume, unread []string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, volumeListTimeout)
	defer cancel()
	found, errs := make([][]api.Volume, len(c.status.Nodes)), make([]error, len(c.status.Nodes))
	var asking errgroup.Group
	asking.SetLimit(nodesAtOnce)
	for i, node := range c.status.Nodes {
		asking.Go(func() error {
			if errs[i] = errors.New("it does not answer"); !node.Has(codeNodeSilent) {
				found[i], errs[i] = c.Volumes(ctx, node.Address)
			}
			return nil
		})
	}
	_ = asking.Wait() // The errors are in errs.
	if len(errs) > 0 && !slices.Contains(errs, nil) {
		return nil, nil, errs[0]
	}
	all := []api.Volume{}
	for i, node := range c.status.Nodes {
		if errs[i] != nil {
			unread = append(unread, fmt.Sprintf("The volumes on %s are left out: %v", node.Name, errs[i]))
		}
		for _, v := range found[i] {
			v.Node, v.Claim = node.Name, v.Spec.String() // A node speaks only for itself.
			if m, own := mirrorOf(c.status.Mirrors, v); m.State != "" {
				v.Mirror, v.Outdated = m.Summary(), !own.Current
			}
			all = append(all, v)
		}
	}
	return sortVolumes(all), unread, nil
}

// sortVolumes puts the best copy of a mirrored volume in the place of the first. One that was off may have been deleted last.
func sortVolumes(all []api.Volume) []api.Volume {
	slices.SortStableFunc(all, func(a, b api.Volume) int {
		return cmp.Or(cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.KeptSeconds, b.KeptSeconds), b.DeletedAt.Compare(a.DeletedAt))
	})
	for i := range all {
		for j := i + 1; j < len(all) && all[j].Claim == all[i].Claim; j++ {
			if handle, _, mirrored := strings.Cut(all[i].Folder, "~"); mirrored && strings.HasPrefix(all[j].Folder, handle+"~") && all[j].Freshness > all[i].Freshness {
				all[i], all[j] = all[j], all[i]
			}
		}
	}
	return all
}

// volumeID tells apart the data that one claim has had.
func volumeID(v api.Volume) string {
	if _, own, isCopy := strings.Cut(v.Folder, "~"); isCopy && strings.HasPrefix(v.Folder, "mirror-pvc-") {
		return v.Node + ":mirror-" + own
	}
	if strings.HasPrefix(v.Folder, "pvc-") && !strings.Contains(v.Folder, ".aside-") {
		return fmt.Sprintf("%s:%.12s", v.Node, v.Folder)
	}
	return v.Node + ":" + v.Folder
}

// escaped keeps a name that a pod or a node chose from steering the terminal.
func escaped(text string) string { return strings.Trim(strconv.Quote(text), `"`) }

func writeVolumes(out io.Writer, volumes []api.Volume) error {
	rows := [][]string{{"CLAIM", "NODE", "STATE", "SIZE", "LIMIT", "DELETED", "ID", "MIRROR"}}
	for _, v := range volumes {
		size, limit, deleted := "-", "-", "-"
		if v.State != api.VolumeOffline {
			size = humanize.IBytes(uint64(v.Bytes))
		}
		if v.Limit > 0 {
			limit = humanize.IBytes(uint64(v.Limit))
		}
		if v.State == api.VolumeDeleted {
			deleted = formatTaken(v.DeletedAt)
		}
		if v.Outdated {
			v.Mirror += " (this copy is outdated)"
		}
		rows = append(rows, []string{escaped(cmp.Or(v.Claim, "-")), v.Node, escaped(string(v.State)), size, limit, deleted, escaped(volumeID(v)), escaped(cmp.Or(v.Mirror, "-"))})
	}
	if !slices.ContainsFunc(volumes, func(v api.Volume) bool { return v.Mirror != "" }) {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	return writeTable(out, rows)
}

func newVolumeListCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the volumes' data on every node, deleted data too",
		Example: "  nodeinit volume list --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			volumes, err := c.volumes(cmd)
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(cmd.OutOrStdout(), volumes)
			}
			return writeVolumes(cmd.OutOrStdout(), volumes)
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

// matchVolumes returns the data that a claim's name or an ID means, of that in one of the states.
func matchVolumes(all []api.Volume, name string, states ...api.VolumeState) ([]api.Volume, error) {
	named := slices.DeleteFunc(slices.Clone(all), func(v api.Volume) bool { return name == "" || v.Claim != name && volumeID(v) != name })
	if len(named) == 0 {
		return nil, fmt.Errorf("no node that answers has data of %q; see `nodeinit volume list`", name)
	}
	fitting := slices.DeleteFunc(slices.Clone(named), func(v api.Volume) bool { return !slices.Contains(states, v.State) })
	if len(fitting) == 0 {
		return nil, fmt.Errorf("the data of %s is %s, and this takes data that is one of %v", name, escaped(string(named[0].State)), states)
	}
	return fitting, nil
}

// chooseVolume finds the data that a command is about, and shows the choice if there is one.
func chooseVolume(cmd *cobra.Command, where target, name string, states ...api.VolumeState) (connection, api.Volume, error) {
	c, err := where.connect(cmd.Context())
	if err != nil {
		return c, api.Volume{}, err
	}
	all, err := c.volumes(cmd)
	if err == nil {
		all, err = matchVolumes(all, name, states...)
	}
	if err != nil {
		return c, api.Volume{}, err
	}
	return c, all[0], showChoice(cmd, all)
}

func showChoice(cmd *cobra.Command, all []api.Volume) error {
	if len(all) == 1 || len(all) == 2 && all[0].Mirror != "" && all[1].Mirror != "" {
		return nil
	}
	cmd.PrintErrln("The first of these is taken. For another, give its ID instead of the claim's name.")
	return writeVolumes(cmd.ErrOrStderr(), all)
}

func describeVolume(v api.Volume) string {
	return escaped(fmt.Sprintf("%s (%s, %s)", volumeID(v), v.State, humanize.IBytes(uint64(v.Bytes))))
}

func newVolumeDiscardCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:     "discard NAMESPACE/CLAIM",
		Short:   "Move data that no volume owns to the trash",
		Long:    "Move data that no volume owns to the trash. An ID from `volume list` may stand for the name.",
		Example: "  nodeinit volume discard shop/data --seed ./home",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, volume, err := chooseVolume(cmd, where, args[0], api.VolumeOrphaned)
			if err == nil {
				err = consent.ask(cmd, fmt.Sprintf("The data of %s in %s will be deleted in a week, or as soon as its disk needs the room.", escaped(cmp.Or(volume.Claim, "no claim")), describeVolume(volume)))
			}
			if err != nil {
				return err
			}
			node, _ := c.status.Node(volume.Node)
			return c.DiscardVolume(cmd.Context(), node.Address, volume)
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}

func newVolumeAcceptCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:               "accept NODE",
		Short:             "Go on with a node's volumes, though they may be stale or damaged",
		Long:              "Go on with a node's volumes as they are. That ends its conditions VolumesStale and DiskRepaired.",
		Example:           "  nodeinit volume accept pi-3 --seed ./home",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: where.completeNode,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			node, err := c.answeringNode(args[0])
			if err != nil {
				return err
			}
			question := ""
			for _, condition := range node.Conditions {
				if condition.Code == "VolumesStale" || condition.Code == "DiskRepaired" {
					question += node.Name + ": " + escaped(condition.Cause) + ".\n"
				}
			}
			if question == "" {
				cmd.PrintErrf("Nothing is in doubt about the volumes on %s.\n", node.Name)
				return nil
			}
			if err := consent.ask(cmd, question+"Pods will use this data as it is, and any other copy of the disk will count as stale."); err != nil {
				return err
			}
			return c.AcceptVolumes(cmd.Context(), node.Address)
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}
