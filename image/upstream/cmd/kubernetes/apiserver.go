package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/flagz"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/version/verflag"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	controlplane "k8s.io/kubernetes/pkg/controlplane/apiserver"

	"github.com/nodeinit/nodeinit/image/upstream/internal/revoked"
)

// newAPIServerCommand is upstream's server with upstream's flags, behind a listener that
// hangs up on revoked callers. Upstream's own command has no place for that.
func newAPIServerCommand() *cobra.Command {
	const name = "kube-apiserver"
	given := options.NewServerRunOptions()
	globals := given.GenericServerRunOptions.ComponentGlobalsRegistry
	cmd := &cobra.Command{
		Use: name, Short: "The Kubernetes API server", Args: cobra.NoArgs, SilenceUsage: true,
		// The logs' own set-up comes between this and RunE, and goes by the feature gates.
		PersistentPreRunE: func(*cobra.Command, []string) error { return globals.Set() },
		RunE: func(cmd *cobra.Command, _ []string) error {
			verflag.PrintAndExitIfRequested()
			rest.SetDefaultWarningHandler(rest.NoWarnings{})
			gates := globals.FeatureGateFor(compatibility.DefaultKubeComponent)
			if err := logsapi.ValidateAndApply(given.Logs, gates); err != nil {
				return err
			}
			cliflag.PrintFlags(cmd.Flags())
			ctx := genericserver.SetupSignalContext()
			complete, err := given.Complete(ctx)
			if err == nil {
				err = errors.Join(complete.Validate()...)
			}
			if err == nil {
				complete.InformerName, err = cache.NewInformerName(name)
			}
			if err != nil {
				return err
			}
			gates.(featuregate.MutableFeatureGate).AddMetrics()
			globals.AddMetrics()
			return serveAPI(ctx, complete)
		},
	}
	sections := given.Flags()
	given.Flagz = flagz.NamedFlagSetsReader{FlagSets: sections}
	verflag.AddFlags(sections.FlagSet("global"))
	globalflag.AddGlobalFlags(sections.FlagSet("global"), name, logs.SkipLoggingConfigurationFlags())
	for _, section := range sections.FlagSets {
		cmd.Flags().AddFlagSet(section)
	}
	return cmd
}

func serveAPI(ctx context.Context, given options.CompletedOptions) error {
	// The lease lasts an hour, and each renewal is a write to every voter's disk.
	controlplane.IdentityLeaseRenewIntervalPeriod = 10 * time.Minute
	config, err := app.NewConfig(given)
	if err != nil {
		return err
	}
	// Every request from outside enters by the aggregator.
	front := &config.Aggregator.GenericConfig.Config
	connections, chain := &revoked.Connections{Listener: front.SecureServing.Listener, List: revoked.OnNode}, front.BuildHandlerChainFunc
	front.SecureServing.Listener = connections
	front.BuildHandlerChainFunc = func(api http.Handler, c *genericserver.Config) http.Handler { return connections.Noting(chain(api, c)) }
	go connections.Watch(ctx)

	complete, err := config.Complete()
	if err != nil {
		return err
	}
	server, err := app.CreateServerChain(complete)
	if err != nil {
		return err
	}
	runnable, err := server.PrepareRun()
	if err != nil {
		return err
	}
	return runnable.Run(ctx)
}
