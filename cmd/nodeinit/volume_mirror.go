//go:build !node

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// mirrorPoll is how often the leader is asked how far a new mirror is.
const mirrorPoll = 2 * time.Second

// mirrorOf returns the mirrored volume that a node's folder is a copy of.
func mirrorOf(all []api.Mirror, v api.Volume) (api.Mirror, api.MirrorCopy) {
	for _, m := range all {
		if i := slices.IndexFunc(m.Copies, func(c api.MirrorCopy) bool { return c.Node == v.Node && c.Folder == v.Folder }); i >= 0 {
			return m, m.Copies[i]
		}
	}
	return api.Mirror{}, api.MirrorCopy{}
}

func formatMirrors(all []api.Mirror) string {
	if len(all) == 0 {
		return ""
	}
	rows := [][]string{{"MIRRORED CLAIM", "STATE", "COPIES"}}
	for _, m := range all {
		var copies []string
		for _, c := range m.Copies {
			switch {
			case c.InUse:
				c.Node += " (in use)"
			case !c.Current:
				c.Node += " (outdated)"
			}
			copies = append(copies, c.Node)
		}
		rows = append(rows, []string{oneLine(m.Claim), oneLine(m.Summary()), oneLine(strings.Join(copies, ", "))})
	}
	var text strings.Builder
	_ = writeTable(&text, rows) // A Builder never fails.
	return "\n" + text.String()
}

func newVolumeMirrorCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:     "mirror NAMESPACE/CLAIM",
		Short:   "Turn a local claim into a mirrored one, with its data",
		Long:    "Turn a local claim into a mirrored one. Its pods are stopped while its node copies the data. The local volume goes to the trash once there are two copies.",
		Example: "  nodeinit volume mirror shop/data --seed ./home",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, volume, err := chooseVolume(cmd, where, args[0], api.VolumeInUse)
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return err
			}
			plan, err := c.RestoreVolume(cmd.Context(), leader, api.RestoreOrder{Volume: volume, Mirror: true, DryRun: true})
			if err == nil {
				err = consent.ask(cmd, fmt.Sprintf("The claim %s will be made again with the class mirrored and the data in %s. Pods to be stopped while that is copied: %s.",
					escaped(volume.Claim), describeVolume(volume), cmp.Or(strings.Join(plan.Pods, ", "), "none")))
			}
			if err == nil {
				_, err = c.RestoreVolume(cmd.Context(), leader, api.RestoreOrder{Volume: volume, Mirror: true, Replaces: plan.Replaces})
			}
			if err != nil {
				return err
			}
			return followMirror(cmd, c, leader, volume.Claim)
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}

// followMirror returns once a claim has two copies. The cluster goes on with that if the command does not.
func followMirror(cmd *cobra.Command, c connection, leader, claim string) error {
	ticks := time.NewTicker(mirrorPoll)
	defer ticks.Stop()
	for last := ""; ; {
		status, err := c.Status(cmd.Context(), leader)
		i := slices.IndexFunc(status.Mirrors, func(m api.Mirror) bool { return m.Claim == claim })
		if err != nil || i < 0 {
			return fmt.Errorf("lost sight of %s, which goes on by itself; see `nodeinit volume list`: %w", escaped(claim), cmp.Or(err, errors.New("the leader has changed")))
		}
		m := status.Mirrors[i]
		if m.State == api.MirrorInSync {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s is mirrored, on %s and %s. Set `storageClassName: mirrored` in its manifest.\n", escaped(claim), m.Copies[0].Node, m.Copies[1].Node)
			return err
		}
		if now := strings.TrimSuffix(m.Summary()+": "+m.Why, ": "); now != last {
			cmd.PrintErrln(oneLine(now))
			last = now
		}
		select {
		case <-ticks.C:
		case <-cmd.Context().Done():
			return context.Cause(cmd.Context())
		}
	}
}

func newVolumePromoteCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:     "promote NAMESPACE/CLAIM NODE",
		Short:   "Go on with a mirrored claim's outdated copy, and lose what it lacks",
		Long:    "Go on with the copy on NODE, when the current one is gone for good. It says what will be lost, and asks. If the other copy ever returns, it goes to its node's trash.",
		Example: "  nodeinit volume promote shop/data pi-3 --seed ./home",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			leader, err := c.leader()
			if err != nil {
				return err
			}
			order := api.PromoteOrder{Claim: args[0], Node: args[1], DryRun: true}
			if order.Loses, err = c.PromoteCopy(cmd.Context(), leader, order); err != nil {
				return err
			}
			if err := consent.ask(cmd, fmt.Sprintf("%s will go on with the copy on %s, and lose %s. If the other machine is only cut off, switch it off first.", escaped(order.Claim), escaped(order.Node), oneLine(order.Loses))); err != nil {
				return err
			}
			order.DryRun = false
			_, err = c.PromoteCopy(cmd.Context(), leader, order)
			return err
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}
