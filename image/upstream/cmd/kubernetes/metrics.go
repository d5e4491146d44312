package main

import (
	"errors"

	"github.com/spf13/cobra"
	genericserver "k8s.io/apiserver/pkg/server"
	"sigs.k8s.io/metrics-server/cmd/metrics-server/app/options"
)

// newMetricsServerCommand serves no OpenAPI schema: metrics-server's is for an
// older Kubernetes, whose types had other names, and it would not start with that.
func newMetricsServerCommand() *cobra.Command {
	given := options.NewOptions()
	cmd := &cobra.Command{Use: "metrics-server", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		if err := errors.Join(given.Validate()...); err != nil {
			return err
		}
		config, err := given.ServerConfig()
		if err != nil {
			return err
		}
		config.Apiserver.SkipOpenAPIInstallation = true
		config.Apiserver.OpenAPIV3Config.IgnorePrefixes = []string{"/apis"}
		server, err := config.Complete()
		if err != nil {
			return err
		}
		return server.RunUntil(genericserver.SetupSignalHandler())
	}}
	for _, flags := range given.Flags().FlagSets {
		cmd.Flags().AddFlagSet(flags)
	}
	return cmd
}
