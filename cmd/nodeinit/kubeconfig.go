//go:build !node

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/cmd/nodeinit/internal/kubeconfig"
	"github.com/nodeinit/nodeinit/pkg/api"
)

func newKubeconfigCommand() *cobra.Command {
	var where target
	var output string
	var merge bool
	var order api.AccessOrder
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Get a kubeconfig, for the administrator or for a person",
		Long: `Get a kubeconfig. It is taken only from a node that proves the seed's token.
With --user it is that person's own, works without the seed, and can be revoked
by the name. --merge adds it to kubectl's own file, or to the one named by -o, and
leaves the other entries and the current context as they are.`,
		Example: "  nodeinit kubeconfig --seed ./home -o home.kubeconfig\n  KUBECONFIG=home.kubeconfig kubectl get nodes\n  nodeinit kubeconfig --seed ./home --merge\n" +
			"  nodeinit kubeconfig --user kim --role edit --namespace shop --expires 90d -o kim.kubeconfig",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// An unset variable in a script must not hand out the administrator's.
			for _, flag := range []string{"user", "role", "namespace"} {
				if given := cmd.Flag(flag); given.Changed && given.Value.String() == "" {
					return usageError{fmt.Errorf("--%s is empty", flag)}
				}
			}
			if _, err := os.Lstat(output); err == nil && !merge {
				return fmt.Errorf("%s exists and is left as it is: remove it, or name another file", output)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), askTimeout)
			defer cancel()
			c, err := where.connect(ctx)
			if err != nil {
				return err
			}
			var fresh []byte
			if order == (api.AccessOrder{}) {
				fresh, err = c.Kubeconfig(ctx, c.host)
			} else {
				fresh, err = askLeader(ctx, &c, func(ctx context.Context, leader string) ([]byte, error) { return c.KubeconfigFor(ctx, leader, order) })
			}
			if err != nil {
				return err
			}
			if merge {
				return mergeKubeconfig(cmd, output, fresh)
			}
			if output == "" {
				_, err = cmd.OutOrStdout().Write(fresh)
				return err
			}
			return writeNewFile(output, func(file *os.File) error {
				_, err := file.Write(fresh)
				return err
			})
		},
	}
	where.addFlags(cmd)
	cmd.Flags().StringVarP(&output, "output", "o", "", "write to this new file instead of standard output")
	cmd.Flags().BoolVar(&merge, "merge", false, "add it to an existing file: -o, the first of $KUBECONFIG, or ~/.kube/config")
	cmd.Flags().StringVar(&order.User, "user", "", "the `NAME` of the person that it is for")
	cmd.Flags().StringVar(&order.Role, "role", "", "view, edit or admin (default: as that person last had, or else view)")
	cmd.Flags().StringVar(&order.Namespace, "namespace", "", "give the role in this namespace alone")
	cmd.Flags().Var((*lifetime)(&order.Lifetime), "expires", "how long it lasts, such as 8h or 90d (default: a year, and without --user ten)")
	_ = cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{api.AccessView, api.AccessEdit, api.AccessAdmin}, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
	return cmd
}

// lifetime is a duration that may also be in days, weeks or years.
type lifetime time.Duration

func (l *lifetime) Set(text string) error {
	parsed, err := model.ParseDuration(text)
	if err != nil || parsed == 0 {
		return errors.New("write a time such as 30m, 8h, 90d or 1y")
	}
	*l = lifetime(parsed)
	return nil
}

func (l *lifetime) String() string {
	if *l == 0 {
		return ""
	}
	return model.Duration(*l).String()
}

func (*lifetime) Type() string { return "duration" }

func mergeKubeconfig(cmd *cobra.Command, path string, fresh []byte) (err error) {
	paths := []string{path}
	if path == "" {
		if paths, err = kubeconfig.DefaultPaths(); err != nil {
			return err
		}
	}
	path = paths[0]
	result, err := kubeconfig.MergeInto(path, fresh, paths[1:]...)
	if err != nil {
		return fmt.Errorf("%s is left as it is: %w", path, err)
	}
	cmd.PrintErrf("Merged the context %q into %s.\n", result.Context, path)
	if !result.Current {
		cmd.PrintErrf("Switch to it with: kubectl config use-context %s\n", result.Context)
	}
	return nil
}
