// Package failover tells Kubernetes that a machine is gone, which the leader knows long before Kubernetes does.
// Whatever it leaves alone, Kubernetes deals with in its own time.
package failover

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: onControlPlane}

func onControlPlane(plane *addon.ControlPlane) addon.Parts {
	var ofStart kube.Session
	unplugged := func() bool { return plane.Self.Get().Has(health.NoAddress) }
	start := &startingLine{contact: plane.Contact, unplugged: unplugged, leases: func(ctx context.Context) (map[string]string, error) {
		client, err := plane.API(&ofStart)
		if err != nil {
			return nil, err
		}
		return client.NodeLeases(ctx)
	}}
	duty := func(ctx context.Context, t *leader.Term) error {
		var session kube.Session
		w := watcher{machines: func() []machine { return machinesOf(t.Registry(), t.HeardAt) }, knock: knock, wasUp: start.wasUp, connect: func() (kubernetes, error) {
			client, err := plane.API(&session)
			return mover{client, plane.Images.Registry, plane.SharedImages, t.Record}, err
		}}
		return w.run(ctx)
	}
	return addon.Parts{Runners: []addon.Runner{start}, Leader: leader.Hooks{Duty: duty}}
}

// machinesOf leaves out those whose silence is no news: edge nodes, and any that was told to go down.
func machinesOf(r datastore.Registry, heard func(cluster.NodeID) time.Time) (machines []machine) {
	// In a shutdown of all, a machine's order ends once it is off, and the leader's comes last.
	if slices.ContainsFunc(r.Cluster.Queue, func(op nodeop.Op) bool { return op.Kind == nodeop.Halt && op.Stage != nodeop.Failed }) {
		return nil
	}
	for _, record := range r.Nodes {
		if !r.Cluster.SentDown(record.ID) && record.Leaving == nil && record.Address.IsValid() && !record.EdgeAddress().IsValid() {
			machines = append(machines, machine{name: record.Name, address: record.Address, heard: heard(record.ID)})
		}
	}
	return machines
}

// knock takes a refusal for an answer: the daemon is down then, and the pods are not.
func knock(ctx context.Context, address netip.Addr) (answered bool) {
	conn, err := (&net.Dialer{Timeout: knockPeriod}).DialContext(ctx, "tcp", netip.AddrPortFrom(address, cluster.ManagementPort).String())
	if err == nil {
		_ = conn.Close() // It has carried nothing.
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
