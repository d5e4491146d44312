package loadbalancer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	busyPeriod = time.Second
	idlePeriod = 5 * time.Second
	// AnswerHold is the longest that an answer is held back.
	AnswerHold = 20 * time.Second
)

// Controller is the leader's part, for one term.
type Controller struct {
	Kubernetes func() (*kube.Client, error)
	Snapshot   func() (cluster.Settings, []wire.PeerStatus)

	table  watch.Value[*table]
	warner kube.Warner
}

type table struct {
	// byNode has an entry for each node that was heard.
	byNode map[cluster.NodeID][]wire.Announcement
	macs   []string
}

func newTable(nodeStatuses []wire.PeerStatus) *table {
	t := &table{byNode: map[cluster.NodeID][]wire.Announcement{}}
	for _, seen := range nodeStatuses {
		if seen.Live() {
			t.byNode[seen.ID] = nil
		}
		// A machine with two links on the LAN answers on both.
		for _, text := range append([]string{seen.MAC}, seen.Hardware.MACs...) {
			if mac, err := net.ParseMAC(text); err == nil {
				t.macs = append(t.macs, mac.String())
			}
		}
	}
	slices.Sort(t.macs)
	t.macs = slices.Compact(t.macs)
	return t
}

// Run keeps its last table while the API is down.
func (c *Controller) Run(ctx context.Context) error {
	// By then every node that is up has checked in.
	for pause := wire.CheckInHold + time.Second; watch.Wait(ctx, pause); {
		settings, nodeStatuses := c.Snapshot()
		if pause = idlePeriod; !settings.Has(cluster.LoadBalancer) {
			continue
		}
		if settings.GivesAddresses() {
			pause = busyPeriod
		}
		if err := c.converge(ctx, settings, nodeStatuses); err != nil {
			slog.Debug("LoadBalancer Services are not in step yet", "error", err)
		}
	}
	return nil
}

func (c *Controller) converge(ctx context.Context, settings cluster.Settings, nodeStatuses []wire.PeerStatus) error {
	client, err := c.Kubernetes()
	if err != nil {
		return err
	}
	services, err := client.LoadBalancers(ctx)
	if err != nil {
		return err
	}
	next, reserved, claimed := newTable(nodeStatuses), []netip.Addr{settings.VIP}, []netip.Addr(nil)
	for _, seen := range nodeStatuses {
		if seen.Full && seen.Live() {
			reserved = append(reserved, seen.Address)
		} else {
			claimed = append(claimed, seen.Address)
		}
	}
	var nodes []corev1.Node
	if len(services) > 0 {
		if nodes, err = client.OurNodes(ctx); err != nil {
			return err
		}
	}
	able := candidates(nodes, nodeStatuses)
	var failures []error
	var warnings []kube.Warning
	holders := map[netip.Addr][]candidate{}
	for _, a := range allot(services, settings.Pool, settings.Ingress.Address, reserved, claimed) {
		addresses := a.addresses()
		if !slices.Equal(addresses, addressesOf(a.service)) {
			if err := client.SetServiceAddresses(ctx, a.service, addresses); err != nil {
				failures = append(failures, err)
				addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !slices.Contains(addressesOf(a.service), address) })
			}
		}
		serves, err := servers(ctx, client, a.service)
		if err != nil {
			return err
		}
		for _, address := range addresses {
			narrow(holders, address, able, serves)
		}
		warnings = append(warnings, warningsFor(a, able)...)
	}
	for _, address := range slices.SortedFunc(maps.Keys(holders), netip.Addr.Compare) {
		for rank, node := range lineFor(address, holders[address]) {
			next.byNode[node.id] = append(next.byNode[node.id], wire.Announcement{Address: address, Rank: min(rank, standbys)})
		}
	}
	c.table.Set(next)
	return errors.Join(append(failures, c.warner.Warn(ctx, client, warnings))...)
}

// servers returns which nodes may take a Service's traffic.
func servers(ctx context.Context, client *kube.Client, service corev1.Service) (func(node string) bool, error) {
	if !isLocal(service) {
		return func(string) bool { return true }, nil
	}
	serving, err := client.NodesServing(ctx, service)
	return func(node string) bool { return slices.Contains(serving, node) }, err
}

func warningsFor(a allotment, able []candidate) (all []kube.Warning) {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Service", Namespace: a.service.Namespace, Name: a.service.Name, UID: a.service.UID}
	for _, s := range a.shares {
		message := s.refusal
		if s.address.IsValid() && len(able) > 0 && !slices.ContainsFunc(able, func(n candidate) bool { return cluster.AnyContains(n.lan, s.address) }) {
			message = fmt.Sprintf("No node is on the network of %s, so none answers for it. loadBalancer.addresses must be of the machines' LAN.", s.address)
		}
		if message != "" {
			all = append(all, kube.Warning{About: about, Reason: "NoAddress", Message: message})
		}
	}
	return all
}

// Announcements answers at once if that is news to the node, and else when it changes or ctx ends.
func (c *Controller) Announcements(ctx context.Context, id cluster.NodeID, have string) (answer wire.Versioned[wire.Announcements], _ error) {
	// A table from before the node was heard would have it drop all that it holds.
	heard := false
	_, _ = c.table.Await(ctx, func(t *table) bool { // At the end of ctx, the answer is the last one.
		if t != nil {
			_, heard = t.byNode[id]
			answer = wire.Version(wire.Announcements{Addresses: t.byNode[id], MACs: t.macs})
		}
		return heard && answer.Digest != have
	})
	if !heard {
		return answer, errors.New("the leader has not read the Services since it heard this node")
	}
	return answer, nil
}
