//go:build !node

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func newLogsCommand() *cobra.Command {
	var where target
	var want api.LogSelection
	cmd := &cobra.Command{
		Use:   "logs NODE [UNIT]",
		Short: "Show a node's journal, or the audit log",
		Long: `Show a node's journal since it booted. NODE is a name or an address. UNIT is a
systemd unit, etcd, addons, kernel or audit. It needs neither Kubernetes nor etcd.
"logs audit" shows who has changed what, from all nodes that are on.`,
		Example: "  nodeinit logs pi-2 kubelet --seed ./home -f\n  nodeinit logs 192.168.1.12 kernel --previous\n  nodeinit logs audit -n 50",
		Args:    cobra.RangeArgs(1, 2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
			if len(args) == 0 {
				return where.completeNode(cmd, args, typed)
			}
			if len(args) == 1 {
				words = strings.Fields("nodeinit audit etcd addons cache nodeinit-proxy kernel kubelet containerd flannel kube-proxy kube-apiserver kube-scheduler kube-controller-manager kube-network-policies metrics-server")
			}
			return words, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if want.Lines < 0 {
				return usageError{errors.New("--lines is less than 0: give 0 for all")}
			}
			client, err := where.client()
			if err != nil {
				return err
			}
			host := args[0]
			if _, notAddress := netip.ParseAddr(host); notAddress != nil {
				survey := where.survey(cmd.Context(), client)
				if _, isNode := survey.Node(host); host == auditUnit && len(args) == 1 && !isNode {
					return showAudit(cmd, client, survey.Nodes, want)
				}
				if host, err = addressOf(host, survey.Nodes); err != nil {
					return err
				}
			}
			want.Unit = strings.Join(args[1:], "")
			if err := client.Logs(cmd.Context(), host, want, cmd.OutOrStdout()); cmd.Context().Err() == nil {
				return err
			}
			return nil
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVarP(&want.Follow, "follow", "f", false, "go on until interrupted")
	cmd.Flags().IntVarP(&want.Lines, "lines", "n", 0, "show only the last `N` lines")
	cmd.Flags().BoolVarP(&want.Previous, "previous", "p", false, "show the boot before this one")
	cmd.MarkFlagsMutuallyExclusive("follow", "previous")
	return cmd
}

// addressOf refuses to guess among blank machines, which may share their seed's hostname.
func addressOf(name string, nodes []api.Node) (string, error) {
	var names, addresses []string
	for _, node := range nodes {
		if names = append(names, node.Name); node.Name == name && node.Address != "" {
			addresses = append(addresses, node.Address)
		}
	}
	switch {
	case len(addresses) == 1:
		return addresses[0], nil
	case len(addresses) > 1:
		return "", fmt.Errorf("several machines are named %s: give one of %s", name, strings.Join(addresses, ", "))
	case len(nodes) == 0:
		return "", errors.New("no node answers: give its address instead of its name, or run `nodeinit doctor`")
	}
	return "", fmt.Errorf("no node is known as %s: give an address, or one of %s", name, strings.Join(names, ", "))
}
