package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/placement"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/system"
	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/state"
)

// RunEtcd runs the node's etcd member, as the daemon has configured it. It has a
// process of its own because etcd exits from its goroutines on a bad disk.
func RunEtcd(ctx context.Context) error {
	logToJournal()
	return datastore.Serve(ctx)
}

// AddonOptions is what the daemon tells the add-on controllers.
type AddonOptions struct {
	// Kubeconfig is the path of a file.
	Kubeconfig string
	DNSAddress netip.Addr
	// Placement is the path of the admission webhook's configuration.
	Placement string
}

// RunAddons runs the controllers that need only the Kubernetes API.
func RunAddons(ctx context.Context, options AddonOptions) error {
	logToJournal()
	kubeconfig, err := os.ReadFile(options.Kubeconfig)
	if err != nil {
		return err
	}
	client, err := kube.NewClient(kubeconfig)
	if err != nil {
		return err
	}
	config, found, err := state.File[kube.PlacementConfig]{Path: options.Placement, Format: kube.PlacementFormat}.Load()
	if !found {
		return errors.Join(fmt.Errorf("cannot read %q: this command is started by the daemon on a node", options.Placement), err)
	}
	needed, systemErr := system.Objects(options.DNSAddress)
	webhook, webhookErr := placement.Objects(config.CA)
	if err := errors.Join(err, systemErr, webhookErr); err != nil {
		return err
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return (&placement.Service{Client: client, Config: config}).Run(ctx) })
	parts.Go(func() error { return (&system.Applier{Client: client, Objects: append(needed, webhook...)}).Run(ctx) })
	return parts.Wait()
}
