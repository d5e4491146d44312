// Package charts has Helm install and upgrade the charts in the leader's configuration.
//
// All that it remembers is in two labels on the revisions of a release, so any leader carries on where another has stopped.
// It never uninstalls and never rolls back, since either can delete a claim.
package charts

import (
	"context"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	var leads watch.Value[bool]
	helm := helm{program: "helm", runDir: filepath.Join(units.RunDir, "helm"), cacheDir: filepath.Join(plane.Dir, "helm")}
	scheduler := &Scheduler{
		Leads: &leads, Config: plane.Config, Self: plane.Self, Assignment: plane.Assignment, Health: plane.Board.Reporter(), Tidy: helm.tidy,
		Converge: func(ctx context.Context, c config.Config, chart config.Chart) error {
			kubeconfig := plane.Admin.Get().Kubeconfig("local")
			client, err := kube.NewClient(kubeconfig)
			if err != nil {
				return err
			}
			return installer{client, helm, kubeconfig, plane.FoundingToken.Get()}.converge(ctx, c, chart)
		},
	}
	follow := func(_ context.Context, leading *component.ControlPlane) { leads.Set(leading != nil) }
	return addon.Parts{Runners: []addon.Runner{scheduler}, Voter: controlplane.Hooks{Leading: follow}}
}}
