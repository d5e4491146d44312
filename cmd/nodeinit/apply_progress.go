//go:build !node

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func formatConfigPlan(plan api.ConfigPlan) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(oneLine(fmt.Sprintf(format, args...)) + "\n") }
	if plan.Undoes != 0 {
		line("This takes back revision %d.", plan.Undoes)
	}
	if len(plan.Changes) == 0 {
		line("There is no difference.")
	}
	for _, change := range plan.Changes {
		where := "on " + strings.Join(change.Machines, ", ")
		if change.Everywhere {
			where = "everywhere"
		} else if len(change.Machines) == 0 {
			where = "on machines that join later"
		}
		line("%s, %s:", change.Key, where)
		for _, part := range change.Removed {
			line("  - %s", part)
		}
		for _, part := range change.Added {
			line("  + %s", part)
		}
		if len(change.Deleted) > 0 {
			line("  This deletes what the seed has made of: %s.", strings.Join(change.Deleted, ", "))
		}
		if len(change.Left) > 0 {
			line("  These may hold data, and stay until you delete them: %s.", strings.Join(change.Left, ", "))
		}
	}
	for _, note := range plan.Notes {
		line("%s", note)
	}
	for _, r := range plan.Overwrites {
		line("This replaces the %s of revision %d, by %s.", strings.Join(r.Keys, " and the "), r.Number, r.Author)
	}
	if len(plan.Changes) > 0 {
		line("%s", describeRestarts(plan))
	}
	return text.String()
}

func describeRestarts(plan api.ConfigPlan) string {
	var restarts, reboots []string
	for _, change := range plan.Changes {
		restarts, reboots = append(restarts, change.Restarts...), append(reboots, change.Reboots...)
	}
	listed := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	var sentences []string
	if len(restarts) > 0 {
		sentences = append(sentences, "It restarts "+listed(restarts)+", and no pod.")
	}
	if len(reboots) > 0 {
		sentences = append(sentences, "It drains and reboots "+listed(reboots)+", one at a time.")
	}
	return cmp.Or(strings.Join(sentences, " "), "It restarts nothing.")
}

// describeOutage says what the operator would not expect from the plan alone.
func describeOutage(plan api.ConfigPlan, status api.Status) string {
	voters := slices.DeleteFunc(slices.Clone(status.Nodes), func(n api.Node) bool { return !n.Voter })
	if len(voters) == 1 && slices.ContainsFunc(plan.Changes, func(c api.ConfigChange) bool { return slices.Contains(c.Reboots, voters[0].Name) }) {
		return voters[0].Name + " is the only voter, so the cluster has no control plane until it is back."
	}
	if slices.ContainsFunc(plan.Changes, func(c api.ConfigChange) bool { return !c.AtOnce }) {
		return "One machine tries it first."
	}
	return "It takes effect everywhere at once."
}

// followConfig prints what the rollout waits for until it is over. A leader has its own time limits, so only the wait for one is bounded here.
func followConfig(cmd *cobra.Command, c *connection, plan api.ConfigPlan) error {
	failure, current := "", map[string]bool{}
	for _, node := range c.status.Nodes {
		current[node.Name] = true
	}
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	leaderless := time.AfterFunc(2*followTimeout, cancel)
	defer leaderless.Stop()
	err := c.follow(ctx, cmd, func(status api.Status) string {
		leaderless.Reset(2 * followTimeout)
		config := status.Config
		if config == nil || config.Revision < plan.Revision {
			return "the leader's word on the change"
		}
		if config.Revision == plan.Revision && plan.Changed && config.Failure != failure {
			failure = config.Failure
			cmd.PrintErrf("%s. The cluster takes the change back.\n", oneLine(strings.TrimSuffix(failure, ".")))
		}
		for _, node := range status.Nodes {
			if !node.Behind && !current[node.Name] && failure == "" {
				cmd.PrintErrf("%s has it.\n", oneLine(node.Name))
			}
			current[node.Name] = !node.Behind
		}
		return oneLine(config.Waiting)
	})
	if err != nil {
		return err
	}
	if plan.Changed {
		if err := checkOutcome(cmd.Context(), c, plan.Revision); err != nil {
			return err
		}
	}
	var lacking []string
	for _, node := range c.status.Nodes {
		switch {
		case !node.Behind:
		case node.Has(codeNodeSilent):
			cmd.PrintErrf("%s is off, and gets it when it is back.\n", oneLine(node.Name))
		default:
			lacking = append(lacking, node.Name)
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("the cluster is at revision %d, but not %s; `nodeinit status` says why", plan.Revision, strings.Join(lacking, ", "))
	}
	cmd.PrintErrf("The cluster is at revision %d.\n", c.status.Config.Revision)
	return nil
}

// checkOutcome asks the history only if a later revision has taken this one's place in the status.
func checkOutcome(ctx context.Context, c *connection, number int64) error {
	outcome := api.Revision{Failure: c.status.Config.Failure}
	if c.status.Config.Revision != number {
		history, err := askLeader(ctx, c, c.ConfigHistory)
		if err != nil {
			return fmt.Errorf("revision %d is over, but not known to have passed: %w", number, err)
		}
		if i := slices.IndexFunc(history, func(r api.Revision) bool { return r.Number == number }); i >= 0 {
			outcome = history[i]
		} else {
			outcome.Failure = "the cluster no longer knows of it"
		}
	}
	switch {
	case outcome.Failure != "":
		return fmt.Errorf("revision %d has failed, and was taken back: %s", number, outcome.Failure)
	case outcome.State == api.RevisionUndone:
		return fmt.Errorf("revision %d was undone meanwhile", number)
	}
	return nil
}

// formatConfig is empty while every node has what it should.
func formatConfig(status api.Status) string {
	var behind []string
	for _, node := range status.Nodes {
		if node.Behind {
			behind = append(behind, oneLine(node.Name))
		}
	}
	if status.Config == nil || len(behind) == 0 && status.Config.Waiting == "" {
		return ""
	}
	text := fmt.Sprintf("\nThe configuration is at revision %d.", status.Config.Revision)
	if len(behind) > 0 {
		text += " Behind: " + strings.Join(behind, ", ") + "."
	}
	if status.Config.Waiting != "" {
		text += " It waits for " + oneLine(status.Config.Waiting) + "."
	}
	return text + "\n"
}
