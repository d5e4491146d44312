package policy

import (
	"context"
	_ "embed"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// unit runs only while the cluster has a NetworkPolicy.
const unit units.Name = "kube-network-policies"

//go:embed rights.yaml
var rightsTemplate string

// Addon declares it.
var Addon = addon.Addon{
	Controller: control,
	OnNode: func(n *addon.Node) addon.Parts {
		return addon.Parts{Runners: []addon.Runner{&Enforcer{Node: n.Kubernetes, Assignment: n.Assignment, Units: n.Units, Health: n.Board.Reporter()}}}
	},
	NodeUnits: []units.Name{unit},
}

func unitFor(n component.Node) units.Spec {
	s := units.Spec{Name: unit}
	s.Args = []string{"--kubeconfig=" + s.Add("kubeconfig", n.NetworkAccess().Kubeconfig("local")), "--node-name=" + n.Name}
	return s
}

func control(ctx context.Context, c addon.Controllers) error {
	c.Webhooks.Handle(webhookPath, admission.Webhook(webhook{c.Client}.admit))
	client, enabled := c.Client, c.Config.Settings.Has(cluster.NetworkPolicy)
	var policies watch.Value[[]struct{}]
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return (&Placer{Client: client, Config: c.Config}).Run(ctx) })
	parts.Go(func() error { return Follow(ctx, client, &policies) })
	parts.Go(func() error {
		// The nodes may read all pods only while there is a policy for them to enforce.
		return watch.Each(ctx, &policies, DemandOf, func(ctx context.Context, demand Demand) error {
			applier := managed.Applier{Client: client}
			if err := managed.Add(&applier.Objects, enabled && demand == Some, struct{}{}, rightsTemplate); err != nil {
				return err
			}
			return applier.Run(ctx)
		})
	})
	return parts.Wait()
}
