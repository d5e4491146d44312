package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/nodeinit/nodeinit/pkg/node"
)

// newUnitCommands returns what the image's units start.
func newUnitCommands() []*cobra.Command {
	var addonOptions node.AddonOptions
	addons := newUnitCommand("addons", "Run the add-on controllers", func(cmd *cobra.Command) error {
		return node.RunAddons(cmd.Context(), addonOptions)
	})
	addons.Flags().StringVar(&addonOptions.Kubeconfig, "kubeconfig", "", "the way to the Kubernetes API")
	addons.Flags().StringVar(&addonOptions.Config, "config", "", "their configuration")
	var cacheConfig string
	cache := newUnitCommand("cache", "Run an edge node's cache of the API", func(cmd *cobra.Command) error { return node.RunCache(cmd.Context(), cacheConfig) })
	cache.Flags().StringVar(&cacheConfig, "config", "", "its configuration")
	return []*cobra.Command{
		newUnitCommand("run", "Run the boot daemon", func(cmd *cobra.Command) error {
			return node.Run(cmd.Context(), node.Options{Version: currentVersion()})
		}),
		newUnitCommand("etcd", "Run the node's etcd member", func(cmd *cobra.Command) error { return node.RunEtcd(cmd.Context()) }),
		newUnitCommand("note-pods", "Note what stop-pods needs to know", func(cmd *cobra.Command) error { return node.NotePods(cmd.Context()) }),
		newUnitCommand("stop-pods", "Stop the node's pods before a shutdown", func(cmd *cobra.Command) error { return node.StopPods(cmd.Context()) }),
		newUnitCommand("stop-mirrors", "Close the mirrored volumes before a shutdown", func(cmd *cobra.Command) error { return node.StopMirrors(cmd.Context()) }),
		newUnitCommand("install", "Put the system on a disk of the machine", func(cmd *cobra.Command) error { return node.Install(cmd.Context()) }),
		addons,
		cache,
	}
}

func newUnitCommand(name, short string, run func(*cobra.Command) error) *cobra.Command {
	return &cobra.Command{
		Use:     name,
		Short:   short + " (started by systemd on a node)",
		Example: "  nodeinit logs NODE " + strings.NewReplacer("run", "nodeinit", "note-pods", "kubelet", "stop-pods", "nodeinit-pods", "stop-mirrors", "nodeinit-mirrors").Replace(name) + "    # shows what it says",
		Args:    cobra.NoArgs,
		Hidden:  true,
		RunE:    func(cmd *cobra.Command, _ []string) error { return run(cmd) },
	}
}
