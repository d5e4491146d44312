//go:build !node

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/api"
)

const apiPort = "6443"

func newDoctorCommand() *cobra.Command {
	var where target
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say what to do",
		Long: `Find what is wrong, and say what to do. It asks each node itself, needs neither
Kubernetes nor etcd, and also hears machines on this LAN that have no seed, a
broken one, another token or no DHCP lease. It exits with 1 if it finds anything.`,
		Example: "  nodeinit doctor --seed ./home\n  nodeinit doctor --node 192.168.1.11 --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := where.client()
			if err != nil {
				return err
			}
			report := examine(cmd.Context(), where.found.Config.Cluster, where.survey(cmd.Context(), client))
			if asJSON {
				err = writeJSON(cmd.OutOrStdout(), report)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), report.String())
			}
			if err == nil && len(report.Findings) > 0 {
				return exitStatus(1)
			}
			return err
		},
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "write JSON")
	return cmd
}

// diagnosis is the output of `doctor --json`. Scripts depend on its names.
type diagnosis struct {
	Nodes    int          `json:"nodes"`
	Ready    int          `json:"ready"`
	Findings []finding    `json:"findings"`
	Mirrors  []api.Mirror `json:"mirrors,omitempty"`
}

type finding struct {
	// Node and Address are empty for what is about the whole cluster.
	Node    string `json:"node"`
	Address string `json:"address"`
	api.Condition
	// Verified is false for a machine that could not prove the token.
	Verified bool `json:"verified"`
}

func strayFinding(stray api.Stray) finding {
	return finding{Node: stray.Name, Address: stray.Address, Condition: stray.Condition}
}

func (f finding) subject() string {
	switch {
	case !f.Verified:
		return fmt.Sprintf("%s at %s (unverified)", cmp.Or(f.Node, "a machine"), f.Address)
	case f.Address == "":
		return cmp.Or(f.Node, "the cluster")
	}
	return f.Node + " at " + f.Address
}

func examine(ctx context.Context, cluster string, survey api.Survey) diagnosis {
	var vipErr error
	if survey.VIP.Holder != "" {
		var conn net.Conn
		if conn, vipErr = (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(survey.VIP.Address, apiPort)); vipErr == nil {
			_ = conn.Close()
		}
	}
	return diagnose(cluster, survey, vipErr)
}

func diagnose(cluster string, survey api.Survey, vipErr error) diagnosis {
	d := diagnosis{Nodes: len(survey.Nodes), Findings: []finding{}, Mirrors: survey.Mirrors}
	add := func(node api.Node, c api.Condition) {
		d.Findings = append(d.Findings, finding{Node: node.Name, Address: node.Address, Condition: c, Verified: true})
	}
	for _, stray := range survey.Strays {
		d.Findings = append(d.Findings, strayFinding(stray))
	}
	for _, node := range survey.Nodes {
		for _, condition := range node.Conditions {
			add(node, condition)
		}
		if node.Ready {
			d.Ready++
		} else if len(node.Conditions) == 0 {
			add(node, api.Condition{Code: "NodeNotReady", Cause: "it is starting", Remedy: "If this lasts, see `nodeinit logs " + node.Name + "`."})
		}
	}
	switch {
	case len(survey.Nodes)+len(survey.Strays) == 0:
		add(api.Node{}, api.Condition{
			Code:   "NoAnswer",
			Cause:  fmt.Sprintf("no machine of %q answers on this machine's networks", cluster),
			Remedy: "Check their power and cables, and this machine's firewall. From another network, name one with --node. Each card's status.txt says how far it got.",
		})
	case vipErr != nil:
		add(api.Node{}, api.Condition{
			Code:   "VIPUnreachable",
			Cause:  fmt.Sprintf("%s holds the VIP, but this machine cannot reach it: %v", survey.VIP.Holder, vipErr),
			Remedy: "Let port " + apiPort + " of that address through. A hypervisor's IP filter must allow the VIP on each VM.",
		})
	}
	return d
}

func (d diagnosis) String() string {
	text := fmt.Sprintf("%d of %d nodes are ready.\n", d.Ready, d.Nodes) + formatMirrors(d.Mirrors)
	for _, f := range d.Findings {
		text += formatCondition(f.subject(), f.Condition)
	}
	if len(d.Findings) == 0 {
		text += "Nothing is wrong.\n"
	}
	return text
}
