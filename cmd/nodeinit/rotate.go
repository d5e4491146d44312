//go:build !node

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/kubeconfig"
	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func newRotateCommand() *cobra.Command {
	var r rotation
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the token and every key of a running cluster",
		Long: `Replace the token and every key of a running cluster. The new token is written
into the seed first, and the old one is kept beside it for old backups. Pods
keep running. If this is interrupted, the cluster goes on by itself, and running
it again resumes. With --stolen, the old keys stop counting at once.`,
		Example: "  nodeinit rotate --seed ./home\n  nodeinit rotate --seed ./home --stolen",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return r.run(cmd) },
	}
	r.where.addFlags(cmd)
	r.consent.addFlags(cmd)
	cmd.Flags().BoolVar(&r.stolen, "stolen", false, "somebody else has the token: leave no time in which both count")
	return cmd
}

type rotation struct {
	where   target
	consent consent
	stolen  bool
	connection
}

func (r *rotation) run(cmd *cobra.Command) (err error) {
	if r.connection, err = r.where.reach(cmd.Context()); err != nil {
		return err
	}
	pending := r.where.history.Pending
	if pending != "" && r.status.Leader == "" {
		if err := r.await(cmd, func(api.Status) string { return "" }); err != nil {
			return err
		}
	}
	underWay := r.IsOurs(r.status.Rotation) && r.status.Rotation.Step != ""
	// The token of an ordinary rotation may be in the folder that was stolen.
	resumes := pending == seed.PendingTheft || !r.stolen && (pending != "" || underWay)
	if r.stolen = r.stolen || pending == seed.PendingTheft; resumes {
		cmd.PrintErrln("Going on with the rotation that was begun with this seed.")
	}
	if !resumes || !r.IsOurs(r.status.Rotation) {
		if err := r.prepare(cmd, !resumes); err != nil {
			return err
		}
	}
	if err := r.followSteps(cmd); err != nil {
		return fmt.Errorf("%w\nThe seed has both tokens. Run `nodeinit rotate` again to go on", err)
	}
	if err := r.where.endRotation(r.Client); err != nil {
		return err
	}
	r.where.noteRevocations(cmd, &r.connection)
	access, _ := askLeader(cmd.Context(), &r.connection, r.Access) // Without it, only a reminder is lost.
	cmd.PrintErr(describeRotated(r.status, access, r.stolen))
	return nil
}

// prepare checks all that it can, asks, and only then writes a fresh token into the seed.
func (r *rotation) prepare(cmd *cobra.Command, fresh bool) error {
	access, err := askLeader(cmd.Context(), &r.connection, func(ctx context.Context, leader string) (api.Access, error) {
		if err := r.CheckRotation(ctx, leader, r.stolen); err != nil {
			return api.Access{}, err
		}
		return r.Access(ctx, leader)
	})
	if err != nil {
		return err
	}
	token := seed.NewToken()
	files, err := seed.Retokened(r.where.seed, token)
	if err != nil {
		return usageError{err}
	}
	if err := r.consent.ask(cmd, describeRotation(r.status, access, r.where.found.SSHAuthorizedKeys, r.stolen)); err != nil || !fresh {
		return err
	}
	inUse, kind := string(r.where.found.Config.Token), seed.PendingRotation
	if h := r.where.history; h.Pending != "" && !r.IsOurs(r.status.Rotation) {
		inUse = h.Former[len(h.Former)-1]
	}
	if r.stolen {
		kind = seed.PendingTheft
	}
	if err := r.where.replaceToken(files, token, inUse, kind); err != nil {
		return fmt.Errorf("the cluster is as it was: %w", err)
	}
	cmd.PrintErrf("The new token is in the seed, and the old one in %s.\n", seed.HistoryPath(r.where.seed, r.where.found.Config.Cluster))
	r.Client, err = r.where.client()
	return err
}

// followSteps returns once the cluster has finished.
func (r *rotation) followSteps(cmd *cobra.Command) error {
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	givenTo := ""
	if r.stolen {
		if err := r.cutOver(ctx); err != nil {
			return err
		}
	}
	// A step that hangs shows as the same wait, for longer than any takes.
	stalled := time.AfterFunc(followTimeout, cancel)
	defer stalled.Stop()
	var (
		last      string
		refusal   error
		refreshed bool
	)
	err := r.follow(ctx, cmd, func(status api.Status) string {
		now, ours := status.Rotation, r.IsOurs(status.Rotation)
		// A new leader may lack the token.
		if leader, _ := status.Node(status.Leader); !r.stolen && (!ours || givenTo != leader.ID && slices.Contains(now.Behind, leader.Name)) {
			if _, err := askLeader(ctx, &r.connection, func(ctx context.Context, _ string) (bool, error) { return true, r.Rotate(ctx, leader) }); err == nil {
				givenTo = leader.ID
			} else if !api.MayPass(err) {
				refusal = err
				return ""
			}
		}
		if !ours {
			return "the leader to take the new token"
		}
		if now.HasNewKubeconfigs() && !refreshed {
			refreshed = r.refreshKubeconfigs(cmd)
		}
		if now.Step+now.Waiting != last {
			last = now.Step + now.Waiting
			stalled.Reset(followTimeout)
		}
		if now.Step == "" {
			return ""
		}
		return oneLine(now.Waiting + " (" + now.Step + ")")
	})
	return cmp.Or(refusal, err)
}

// cutOver gives the token to each voter until one has taken it, and from then on trusts nobody who has only the old one.
// It goes on giving it for as long as ctx lasts, since a voter may lose power before it has stored it.
func (r *rotation) cutOver(ctx context.Context) error {
	if !r.IsOurs(r.status.Rotation) {
		giver, err := r.where.client()
		if err != nil {
			return err
		}
		keep := r.status.Nodes
		give := func() (failure error) {
			ctx, cancel := context.WithTimeout(ctx, askTimeout)
			defer cancel()
			voters := slices.DeleteFunc(slices.Clone(keep), func(n api.Node) bool { return !n.Voter || n.Has(codeNodeSilent) })
			results := make(chan error, len(voters))
			for _, voter := range voters {
				go func() { results <- giver.CutOver(ctx, voter, keep) }()
			}
			taken := false
			for range voters {
				err := <-results
				taken, failure = taken || err == nil, cmp.Or(failure, err)
			}
			if taken {
				return nil
			}
			return failure
		}
		if err := give(); err != nil {
			return err
		}
		go func() {
			for {
				select {
				case <-ctx.Done():
					return
				case <-time.After(askTimeout):
					_ = give() // The status says how it goes.
				}
			}
		}()
	}
	return r.UseHistory(seed.History{Former: r.where.history.Former})
}

// refreshKubeconfigs keeps kubectl working on this machine, and reports whether the cluster has answered.
func (r *rotation) refreshKubeconfigs(cmd *cobra.Command) bool {
	fresh, err := askLeader(cmd.Context(), &r.connection, r.Kubeconfig)
	if err != nil {
		return false
	}
	paths, _ := kubeconfig.DefaultPaths() // Without a home there is none.
	for _, path := range paths {
		if changed, err := kubeconfig.Refresh(path, fresh); err != nil {
			cmd.PrintErrf("%s is left as it is: %v.\n", path, err)
		} else if changed {
			cmd.PrintErrf("%s has a new credential.\n", path)
		}
	}
	return true
}
