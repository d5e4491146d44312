//go:build !node

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newAccessCommand() *cobra.Command {
	return newGroupCommand("access", "List or revoke people's kubeconfigs", newAccessListCommand(), newAccessRevokeCommand())
}

func newAccessListCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show who has which role, and until when",
		Example: "  nodeinit access list --seed ./home",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			access, err := askLeader(cmd.Context(), &c, c.Access)
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSON(cmd.OutOrStdout(), access.Credentials)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), formatCredentials(access.Credentials))
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

func formatCredentials(credentials []api.Credential) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "USER\tROLE\tNAMESPACE\tUNTIL") // A Builder never fails.
	for _, c := range credentials {
		until := c.Expires.Format("2006-01-02 15:04 UTC")
		switch {
		case c.Expires.IsZero():
			until = "revoked or rotated"
		case c.State == api.CredentialExpired:
			until += " (expired)"
		case c.State == api.CredentialReplaced:
			until = "needs a new kubeconfig"
		}
		_, _ = fmt.Fprintln(table, strings.Join([]string{oneLine(c.User), oneLine(c.Role), oneLine(cmp.Or(c.Namespace, "(all)")), until}, "\t"))
	}
	_ = table.Flush()
	return text.String()
}

func newAccessRevokeCommand() *cobra.Command {
	var where target
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take back every kubeconfig that a person has got",
		Long: "Take back every kubeconfig that a person has got, and end their open shells and watches. The name " +
			api.Administrator + " stands for all that were made without --user. A new kubeconfig of the same name revives none.",
		Example: "  nodeinit access revoke kim --seed ./home",
		Args:    cobra.ExactArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
			defer cancel()
			if c, err := where.connect(ctx); err == nil && len(args) == 0 {
				access, _ := askLeader(ctx, &c, c.Access) // Without an answer there is nothing to offer.
				names = peopleOf(access)
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := where.connect(cmd.Context())
			if err != nil {
				return err
			}
			revoked, err := askLeader(cmd.Context(), &c, func(ctx context.Context, leader string) (api.Revoked, error) { return c.Revoke(ctx, leader, args[0]) })
			if err != nil {
				return err
			}
			where.noteRevocations(cmd, &c)
			if revoked.Unlisted {
				return fmt.Errorf("nobody named %q is in `nodeinit access list`; any kubeconfig of that name is revoked all the same", args[0])
			}
			cmd.PrintErrf("Every kubeconfig of %s is revoked.\n", args[0])
			if args[0] == api.Administrator {
				cmd.PrintErrln("That includes your own: `nodeinit kubeconfig --merge` gives you a new one.")
			}
			for _, name := range revoked.Off {
				cmd.PrintErrf("%s is off, and refuses them when it is back.\n", oneLine(name))
			}
			if len(revoked.Unconfirmed) > 0 {
				return fmt.Errorf("the API server of %s may still take them: see `nodeinit status`, or reboot that machine", strings.Join(revoked.Unconfirmed, " and "))
			}
			return nil
		},
	}
	where.addFlags(cmd)
	// Scripts pass it to every command that takes something away.
	cmd.Flags().Bool("yes", false, "has no effect, since this command asks no question")
	return cmd
}

func peopleOf(access api.Access) (names []string) {
	for _, c := range access.Credentials {
		names = append(names, c.User)
	}
	return slices.Compact(names)
}
