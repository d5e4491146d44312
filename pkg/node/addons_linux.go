package node

import (
	"context"
	"errors"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/alerts"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/apiendpoints"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/applications"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/audit"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/charts"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/databackup"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/dns"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/failover"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/filling"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/foreign"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/hardware"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/imageshare"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/ingress"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/loadbalancer"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/manifests"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/metricsapi"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/netboot"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/placement"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/podsecurity"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/policy"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/rights"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/scrape"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/spare"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/timeline"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/tolerations"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/vitals"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/management"
	"github.com/nodeinit/nodeinit/pkg/internal/role/controlplane"
)

// addons is the one list of them. Their objects are applied in this order.
var addons = []addon.Addon{
	rights.Addon,
	apiendpoints.Addon,
	audit.Addon,
	podsecurity.Addon,
	dns.Addon,
	storage.Addon,
	metricsapi.Addon,
	foreign.Addon,
	placement.Addon,
	policy.Addon,
	loadbalancer.Addon,
	ingress.Addon,
	manifests.Addon,
	charts.Addon,
	scrape.Addon,
	tolerations.Addon,
	imageshare.Addon,
	databackup.Addon,
	failover.Addon,
	netboot.Addon,
	filling.Addon,
	hardware.Addon,
	spare.Addon,
	vitals.Addon,
	alerts.Addon,
	timeline.Addon,
	applications.Addon,
}

// AddonOptions is what the daemon tells the add-on controllers, as the paths of two files.
type AddonOptions struct{ Kubeconfig, Config string }

// RunAddons keeps the add-ons' objects, and runs the controllers that need only the Kubernetes API.
func RunAddons(ctx context.Context, options AddonOptions) error {
	logToJournal()
	config, err := fromDaemon[component.AddonsConfig](options.Config, component.AddonsFormat)
	if err != nil {
		return err
	}
	kubeconfig, err := os.ReadFile(options.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kube.NewClient(kubeconfig)
	if err != nil {
		return err
	}
	objects, err := addonObjects(config)
	if err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return (&managed.Applier{Client: client, Objects: objects}).Run(ctx) })
	shared := addon.Controllers{Client: client, Config: config, Webhooks: http.NewServeMux()}
	parts.Go(func() error { return admission.Serve(ctx, config, shared.Webhooks) })
	for _, a := range addons {
		if a.Controller != nil {
			parts.Go(func() error { return a.Controller(ctx, shared) })
		}
	}
	return parts.Wait()
}

func addonObjects(config component.AddonsConfig) (objects managed.Objects, err error) {
	config.Settings = config.Settings.WithDefaultRanges(nil)
	for _, a := range addons {
		if a.Objects != nil {
			err = errors.Join(err, a.Objects(&objects, config))
		}
	}
	return objects, err
}

func addonUnits() (ofNode, ofControlPlane []units.Name) {
	for _, a := range addons {
		ofNode, ofControlPlane = append(ofNode, a.NodeUnits...), append(ofControlPlane, a.ControlPlaneUnits...)
	}
	return ofNode, ofControlPlane
}

// plugIntoNode returns what the add-ons run on every node.
func (d *daemon) plugIntoNode(n *addon.Node, server *management.Server) (runners []runner) {
	d.sources = nil // An earlier try at wiring may have left some.
	for _, a := range addons {
		if a.OnNode != nil {
			runners = append(runners, d.plug(a.OnNode(n), server)...)
		}
	}
	return runners
}

// plugIntoControlPlane returns what they run on a node with the full token.
func (d *daemon) plugIntoControlPlane(plane *addon.ControlPlane, server *management.Server, components *controlplane.Components) (runners []runner) {
	for _, a := range addons {
		if a.OnControlPlane != nil {
			parts := a.OnControlPlane(plane)
			if runners = append(runners, d.plug(parts, server)...); parts.Describe != nil {
				server.Describe = append(server.Describe, parts.Describe)
			}
			plane.Leader.Hooks, components.Hooks = append(plane.Leader.Hooks, parts.Leader), append(components.Hooks, parts.Voter)
		}
	}
	return runners
}

func (d *daemon) plug(parts addon.Parts, server *management.Server) []runner {
	if server.Addons = append(server.Addons, parts.Routes); parts.ActedOn != nil {
		d.checks = append(d.checks, parts.ActedOn)
	}
	if parts.Metrics != nil {
		d.sources = append(d.sources, parts.Metrics)
	}
	return parts.Runners
}
