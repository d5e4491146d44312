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

const (
	// returnTimeout is for the machines to follow a restore, for which some reboot.
	returnTimeout = 5 * time.Minute
	// strangersTime is for those to check in that were not known before it.
	strangersTime = 10 * time.Second
	// dataTries rides out such a reboot, or a change of leader.
	dataTries = 3
)

func answeringIDs(status api.Status) (ids []string) {
	for _, node := range status.Nodes {
		if !node.Has(codeNodeSilent) {
			ids = append(ids, node.ID)
		}
	}
	return ids
}

// awaitMachines goes on without one that does not return. The question about its volumes then names it.
func awaitMachines(cmd *cobra.Command, c *connection, ids []string) {
	ctx, cancel := context.WithTimeout(cmd.Context(), returnTimeout)
	defer cancel()
	began := time.Now()
	_ = c.follow(ctx, cmd, func(status api.Status) string {
		late := slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
			return slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID == id && n.Ready })
		})
		switch {
		case time.Since(began) < strangersTime:
			return "the other machines to join"
		case len(late) > 0:
			return fmt.Sprintf("%d of the machines that answered before to be Ready, for up to %.0f minutes", len(late), returnTimeout.Minutes())
		}
		return ""
	})
}

func orderData(cmd *cobra.Command, c *connection, file *api.BackupFile, order api.DataOrder) ([]api.DataStep, error) {
	leader, err := c.currentLeader(cmd.Context())
	if err != nil {
		return nil, err
	}
	report, done := showProgress(cmd, c.status.Leader)
	defer done()
	order.Taken = file.Taken
	return c.RestoreData(cmd.Context(), leader, file, order, report)
}

// restoreData brings back the volumes and images that no machine has. The machines are those that answered before the restore.
func restoreData(cmd *cobra.Command, c *connection, consent consent, file *api.BackupFile, machines []string) error {
	planned, err := orderData(cmd, c, file, api.DataOrder{DryRun: true})
	if errors.Is(err, api.ErrOldRelease) && file.HasData() {
		return errors.New("the cluster's release cannot restore volumes or images: upgrade it")
	} else if errors.Is(err, api.ErrOldRelease) || err == nil && len(planned) == 0 {
		return nil
	}
	var order api.DataOrder
	asked := false
	for range dataTries {
		if awaitMachines(cmd, c, machines); cmd.Context().Err() != nil {
			return cmd.Context().Err()
		}
		if !asked {
			if planned, err = orderData(cmd, c, file, api.DataOrder{DryRun: true}); err != nil {
				continue
			}
			order.Gone, asked = askWhichAreGone(cmd, consent, planned), true
		}
		var steps []api.DataStep
		if steps, err = orderData(cmd, c, file, order); err == nil {
			if err = reportSteps(cmd, steps); !slices.ContainsFunc(steps, func(step api.DataStep) bool { return step.Failed != "" }) {
				break
			}
		}
	}
	return err
}

// askWhichAreGone returns none if the operator says no, and the other volumes are still restored.
func askWhichAreGone(cmd *cobra.Command, consent consent, steps []api.DataStep) (gone []string) {
	var moves string
	for _, step := range steps {
		if step.From != "" && step.From != step.To && step.Skipped == "" {
			gone, moves = append(gone, step.From), moves+fmt.Sprintf("\n  the %s, from %s to %s", oneLine(step.What), oneLine(step.From), oneLine(cmp.Or(step.To, "none, for want of room")))
			if step.Mirror != "" {
				gone = append(gone, step.Mirror)
			}
		}
	}
	gone = slices.Compact(slices.Sorted(slices.Values(gone)))
	question := fmt.Sprintf("These machines do not answer: %s. Their volumes will be restored on others:%s\n", oneLine(strings.Join(gone, ", ")), moves) +
		"If one is only switched off, say no: it has newer data. Should it return later, that data is kept as an orphan."
	if len(gone) == 0 || consent.ask(cmd, question) != nil {
		return nil
	}
	return gone
}

// reportSteps fails if a copy was not put back. That a backup has none, as one of the objects alone, is only said.
func reportSteps(cmd *cobra.Command, steps []api.DataStep) (failure error) {
	for _, step := range steps {
		switch what := oneLine(step.What); {
		case step.Failed != "":
			cmd.PrintErrf("The %s could not be restored: %s.\n", what, oneLine(step.Failed))
		case step.Skipped != "":
			cmd.PrintErrf("The %s is not restored: %s.\n", what, oneLine(step.Skipped))
		default:
			cmd.PrintErrf("The %s is back on %s, as it was at %s.\n", what, oneLine(step.To), formatTaken(step.Copy.Taken))
		}
		if step.Copy.ID != "" && step.Failed+step.Skipped != "" {
			failure = errors.New("not all was restored")
		}
	}
	return failure
}
