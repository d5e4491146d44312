package seed

import (
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

// forWorker returns what is left of a block once it holds only the keys that workers get.
func forWorker(c config.Config) (config.Config, error) {
	keyring, err := pki.NewKeyring(c.Cluster, string(c.Token))
	if err != nil {
		return config.Config{}, err
	}
	w := config.Defaults()
	w.Cluster, w.Token, w.Role = c.Cluster, config.Token(keyring.WorkerToken()), config.RoleWorker
	if c.Role == config.RoleEdge {
		w.Role = config.RoleEdge
	}
	w.VIP, w.APINames, w.Peers, w.APIBalancer, w.Subnet = c.VIP, c.APINames, c.Peers, c.APIBalancer, c.Subnet
	w.Zone, w.Labels, w.Taints, w.Disks = c.Zone, c.Labels, c.Taints, c.Disks
	w.Install, w.KernelArgs = c.Install, c.KernelArgs
	w.Images, w.Registries, w.Proxy, w.ExtraArgs = c.Images, c.Registries, c.Proxy, maps.Clone(c.ExtraArgs)
	maps.DeleteFunc(w.ExtraArgs, func(component config.Component, _ []string) bool { return !component.RunsOnWorkers() })
	return w, nil
}

// dropControlPlaneFlags takes them out of a plain copy of extraArgs, and names them.
func dropControlPlaneFlags(extraArgs *yaml.Node) (leftOut []string) {
	var kept []*yaml.Node
	for pair := range slices.Chunk(extraArgs.Content, 2) {
		if config.Component(pair[0].Value).RunsOnWorkers() {
			kept = append(kept, pair...)
		} else {
			leftOut = append(leftOut, "extraArgs."+pair[0].Value)
		}
	}
	extraArgs.Content = kept
	return leftOut
}
