package node

import (
	"context"
	"net/netip"
	"os"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/system"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// RunEtcd runs the node's etcd member, as the daemon has configured it. It has a
// process of its own because etcd exits from its goroutines on a bad disk.
func RunEtcd(ctx context.Context) error { return datastore.Serve(ctx) }

// AddonOptions is what the daemon tells the add-on controllers.
type AddonOptions struct {
	// Kubeconfig is the path of a file.
	Kubeconfig string
	DNSAddress netip.Addr
}

// RunAddons runs the controllers that need only the Kubernetes API.
func RunAddons(ctx context.Context, options AddonOptions) error {
	kubeconfig, err := os.ReadFile(options.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kube.NewClient(kubeconfig)
	if err != nil {
		return err
	}
	return (&system.Applier{Client: client, DNSAddress: options.DNSAddress}).Run(ctx)
}
