//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newRestoreCommand() *cobra.Command {
	var where target
	var consent consent
	var dataOnly bool
	cmd := &cobra.Command{
		Use:   "restore FILE|s3:NAME",
		Short: "Bring the cluster back from a backup",
		Long: "Bring the cluster back from a backup, onto blank machines or its own. One node takes the objects and the others follow it, " +
			"also if they have founded an empty cluster meanwhile. Then each volume and imported image that no machine has is restored, " +
			"from the file if that has them, and else from the scheduled backups. `backup list` has the names in the bucket.",
		Example: "  nodeinit restore --seed ./home home.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := where.client()
			if err != nil {
				return err
			}
			c := connection{Client: client, host: where.node}
			file, closeFile, err := openBackup(cmd, &c, args[0])
			if err != nil {
				return err
			}
			defer closeFile()
			if err := c.refresh(cmd.Context()); err != nil {
				return err
			}
			machines := answeringIDs(c.status)
			if !dataOnly {
				err = restoreObjects(cmd, &c, where, consent, file)
			} else if c.status.ClusterID != file.ClusterID {
				err = errors.New("the backup is of another cluster than the one that runs: restore all of it, without --volumes-only")
			}
			if err != nil {
				return err
			}
			if err := restoreData(cmd, &c, consent, file, machines); err != nil {
				return fmt.Errorf("%w\nThe objects are back. To go on with the volumes and images, run the command again with --volumes-only", err)
			}
			return nil
		},
	}
	where.addFlags(cmd)
	consent.addFlags(cmd)
	cmd.Flags().BoolVar(&dataOnly, "volumes-only", false, "leave the objects alone, and restore the volumes and images that no machine has")
	return cmd
}

// openBackup checks a file, or a backup in the bucket, which a node fetches.
func openBackup(cmd *cobra.Command, c *connection, source string) (_ *api.BackupFile, done func(), err error) {
	var file *os.File
	name, inBucket := strings.CutPrefix(source, "s3:")
	if inBucket {
		file, err = os.CreateTemp("", "nodeinit-*.backup")
	} else {
		file, err = os.Open(source)
	}
	if err != nil {
		return nil, nil, err
	}
	done = func() {
		if _ = file.Close(); inBucket {
			_ = os.Remove(file.Name())
		}
	}
	if inBucket {
		if err = c.refresh(cmd.Context()); err == nil {
			err = c.DownloadBackup(cmd.Context(), restoreHost(c.status, c.host), name, file)
		}
	}
	var opened *api.BackupFile
	if err == nil {
		opened, err = checkBackup(cmd, c.Client, file)
	}
	if err != nil {
		done()
	}
	return opened, done, err
}

func restoreObjects(cmd *cobra.Command, c *connection, where target, consent consent, file *api.BackupFile) error {
	host := c.host
	if where.node == "" {
		host = restoreHost(c.status, c.host)
	}
	if err := consent.ask(cmd, restoreConsequences(file.BackupInfo, c.status, host)+restoreStakes(cmd.Context(), *c, file.BackupInfo)); err != nil {
		return err
	}
	noted, err := where.readRevocations()
	if err == nil {
		err = c.PrepareRestore(cmd.Context(), host, file.ClusterID, noted[file.ClusterID])
	}
	if errors.Is(err, api.ErrOldRelease) && len(where.history.Former) == 0 {
		cmd.PrintErrln("The cluster's release revokes nothing: people and nodes that were shut out since the backup are let in again.")
	} else if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	epoch, err := c.Restore(cmd.Context(), host, file.Objects())
	if err != nil {
		return err
	}
	if err := awaitEpoch(cmd, *c, host, epoch); err != nil {
		return err
	}
	if c.host = host; c.refresh(cmd.Context()) == nil {
		if access, _ := askLeader(cmd.Context(), c, c.Access); len(access.Credentials) > 1 { // It is only a reminder.
			cmd.PrintErrf("These people are listed: %s. If you have revoked one from another copy of the seed, do so again.\n", strings.Join(peopleOf(access), ", "))
		}
	}
	cmd.PrintErrln("The configuration is the backup's too, with any SSH key that was revoked since. Run `nodeinit apply` to bring it up to date.")
	return nil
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
