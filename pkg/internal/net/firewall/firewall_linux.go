package firewall

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/net/nft"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const retry = 2 * time.Second

// Firewall keeps a node's rules. They stay when the daemon ends.
type Firewall struct {
	// Dir lasts as long as the boot.
	Dir        string
	Link       watch.View[network.Link]
	Assignment watch.View[wire.Assignment]
	Node       watch.View[component.Node]
	// InLine has the addresses of Services that the node may hold.
	InLine watch.View[[]netip.Addr]
	Health *health.Reporter

	nodes         watch.Value[[]node]
	serviceRanges watch.Value[[][]netip.Prefix]
	ports         watch.Value[[][]port]
}

// Run goes by what it last heard while the API is down, also after a restart of the daemon, as flannel's routes do.
func (f *Firewall) Run(ctx context.Context) error {
	file := state.File[objects]{Path: filepath.Join(f.Dir, "firewall.json"), Format: 1}
	known, _, _ := file.Load() // Without it, the API is asked.
	f.nodes.Set(known.Nodes)
	f.serviceRanges.Set(known.ServiceRanges)
	f.ports.Set(known.Ports)
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { f.follow(ctx) })

	for table := newTable(); ; {
		link, linkChanged := f.Link.Watch()
		assignment, assignmentChanged := f.Assignment.Watch()
		inLine, lineChanged := f.InLine.Watch()
		changes := []<-chan struct{}{linkChanged, assignmentChanged, lineChanged, nil, nil, nil}
		known.Nodes, changes[3] = f.nodes.Watch()
		known.ServiceRanges, changes[4] = f.serviceRanges.Watch()
		known.Ports, changes[5] = f.ports.Watch()

		bridges, err := outwardBridges(link.Name)
		if err == nil {
			err = errors.Join(table.Set(ctx, rulesFor(assignment.Settings, known, links{link.Name, bridges}, link.Address.Addr(), inLine)), file.Save(known))
		}
		pause := nft.Refresh
		if err != nil {
			pause = retry
		}
		if ctx.Err() == nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			f.Health.Set(failing(err))
		}
		if !watch.Wait(ctx, pause, changes...) {
			return nil
		}
	}
}

// follow mirrors only what the node needs: an edge node has no peers, and its link may be metered.
func (f *Firewall) follow(ctx context.Context) {
	type need struct {
		kubeconfig   string
		peers, ports bool
	}
	needOf := func(n component.Node) need {
		if n.Name == "" {
			return need{}
		}
		return need{string(n.NetworkAccess().Kubeconfig("local")), !n.IsEdge(), !n.IsEdge() && n.Settings.GivesAddresses()}
	}
	// Neither these mirrors nor Each end but with ctx.
	_ = watch.Each(ctx, f.Node, needOf, func(ctx context.Context, wanted need) error {
		client, err := kube.NewClient([]byte(wanted.kubeconfig))
		if err != nil {
			return nil //nolint:nilerr // The worker says what is wrong with the credentials, and new ones start this again.
		}
		var mirrors sync.WaitGroup
		defer mirrors.Wait()
		run := func(mirror func(context.Context) error) { mirrors.Go(func() { _ = mirror(ctx) }) }
		core := corev1.SchemeGroupVersion
		run((&kube.Mirror[networkingv1.ServiceCIDR, []netip.Prefix]{
			Client: client, Resource: networkingv1.SchemeGroupVersion.WithResource("servicecidrs"), Keep: keepOfServiceRange, Into: &f.serviceRanges,
		}).Run)
		if wanted.peers {
			run((&kube.Mirror[corev1.Node, node]{
				Client: client, Resource: core.WithResource("nodes"), FieldSelector: "metadata.name!=" + f.Node.Get().Name, Keep: keepOfNode, Into: &f.nodes,
			}).Run)
		}
		if wanted.ports {
			run((&kube.Mirror[corev1.Service, []port]{Client: client, Resource: core.WithResource("services"), Keep: keepOfService, Into: &f.ports}).Run)
		}
		return nil
	})
}

// outwardBridges names the node's own link if that is a bridge, and those with a port that is neither a container's nor a virtual machine's.
func outwardBridges(own string) (names []string, _ error) {
	all, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list links: %w", err)
	}
	for _, bridge := range all {
		leadsOut := func(port netlink.Link) bool {
			return port.Attrs().MasterIndex == bridge.Attrs().Index && port.Type() != "veth" && port.Type() != "tuntap"
		}
		if bridge.Type() == "bridge" && (bridge.Attrs().Name == own || slices.ContainsFunc(all, leadsOut)) {
			names = append(names, bridge.Attrs().Name)
		}
	}
	return names, nil
}

func failing(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.FirewallFailing,
		Cause:  "cannot update the firewall, so pods may be open to the LAN, or cut off from a new node: " + err.Error(),
		Remedy: "It is tried again. A container has its host's kernel, which needs nftables with connection tracking, fib and reject.",
	}
}
