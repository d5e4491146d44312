//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newRestoreCommand() *cobra.Command {
	var where target
	var consent consent
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring the cluster back from a backup",
		Long: "Bring the cluster back from a backup, onto blank machines or its own. One node takes the data and " +
			"the others follow it, also if they have founded an empty cluster meanwhile.",
		Example: "  nodeinit restore --seed ./home home.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			client, err := where.client()
			if err != nil {
				return err
			}
			info, err := client.CheckBackup(file)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			c := connection{Client: client, host: where.node}
			if err := c.refresh(cmd.Context()); err != nil {
				return err
			}
			host := c.host
			if where.node == "" {
				host = restoreHost(c.status, c.host)
			}
			if err := consent.ask(cmd, restoreConsequences(info, c.status, host)+restoreStakes(cmd.Context(), c, info)); err != nil {
				return err
			}
			if _, err := file.Seek(0, io.SeekStart); err != nil {
				return err
			}
			noted, err := where.readRevocations()
			if err == nil {
				err = c.PrepareRestore(cmd.Context(), host, info.ClusterID, noted[info.ClusterID])
			}
			if errors.Is(err, api.ErrOldRelease) && len(where.history.Former) == 0 {
				cmd.PrintErrln("The cluster's release revokes nothing: people and nodes that were shut out since the backup are let in again.")
			} else if err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
			epoch, err := c.Restore(cmd.Context(), host, file)
			if err != nil {
				return err
			}
			if err := awaitEpoch(cmd, c, host, epoch); err != nil {
				return err
			}
			if c.host = host; c.refresh(cmd.Context()) == nil {
				if access, _ := askLeader(cmd.Context(), &c, c.Access); len(access.Credentials) > 1 { // It is only a reminder.
					cmd.PrintErrf("These people are listed: %s. If you have revoked one from another copy of the seed, do so again.\n", strings.Join(peopleOf(access), ", "))
				}
			}
			cmd.PrintErrln("The configuration is the backup's too, with any SSH key that was revoked since. Run `nodeinit apply` to bring it up to date.")
			return nil
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}

// restoreHost chooses among the machines that answer. The host that was found
// may be the VIP, which goes away in the middle of a restore, or a worker.
func restoreHost(status api.Status, found string) string {
	if leader, known := status.Node(status.Leader); known {
		return leader.Address
	}
	for _, role := range []string{api.RoleControlPlane, api.RolePending, api.RoleWorker} {
		for _, node := range status.Nodes {
			if node.Role == role && node.MayVote && !node.Has(codeNodeSilent) {
				return node.Address
			}
		}
	}
	return found
}

func restoreConsequences(info api.BackupInfo, now api.Status, host string) string {
	text := fmt.Sprintf("The node at %s will go on from the backup of %s, and the other machines will follow it.\n", host, info.Taken.Format(time.RFC1123))
	if now.ClusterID != "" && now.ClusterID != info.ClusterID {
		return text + fmt.Sprintf("They now form another cluster, %s. All that is in it will be lost.", now.ClusterID)
	}
	return text + "All that was written to Kubernetes since then will be lost."
}

// restoreStakes names what the cluster will forget, if it can still be asked.
func restoreStakes(ctx context.Context, c connection, info api.BackupInfo) string {
	leader, err := c.leader()
	if err != nil {
		return ""
	}
	if c.status.ClusterID != info.ClusterID {
		info.Taken = time.Time{}
	}
	return describeStakes(ctx, "The backup does not know", func(ctx context.Context) (api.Stakes, error) { return c.StakesSince(ctx, leader, info.Taken) })
}

// awaitEpoch waits until rebuilt data is served.
func awaitEpoch(cmd *cobra.Command, c connection, host string, epoch int64) error {
	c.host = host
	err := c.await(cmd, func(status api.Status) string {
		if status.Epoch < epoch {
			return "the node to take the lead"
		}
		if leader, _ := status.Node(status.Leader); !leader.Ready {
			return "Kubernetes to start"
		}
		return ""
	})
	if err == nil {
		cmd.PrintErrln("The cluster is back. Other machines join it by themselves; `nodeinit node remove` forgets those that are gone.")
	}
	return err
}
