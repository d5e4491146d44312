// Package apiendpoints has the leader list the API servers that are ready as the endpoints of the Service kubernetes.
//
// The API servers would do that themselves by leases in etcd. Each such lease that ends makes every voter flush its
// database, which was half of what an idle one wrote. They also list a dead server for up to 25 s.
package apiendpoints

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
)

const (
	name       = "kubernetes"
	retryPause = time.Second
)

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	return addon.Parts{Leader: leader.Hooks{Duty: func(ctx context.Context, t *leader.Term) error {
		return plane.WhileAPIReady(ctx, func(ctx context.Context, client *kube.Client) error {
			wanted := func(c config.Config) bool { return component.LeaderListsAPIServers(c.ExtraArgs) }
			return watch.While(ctx, plane.Config, wanted, func(ctx context.Context) error { return keep(ctx, client, t, plane.ReadyServers) })
		})
	}}}
}}

// keep also undoes what a server of an earlier release writes, which knows only of its like.
func keep(ctx context.Context, client *kube.Client, t *leader.Term, ready watch.View[[]netip.AddrPort]) error {
	const only = "metadata.namespace=" + metav1.NamespaceDefault + ",metadata.name=" + name
	var (
		inEndpoints, inSlice watch.Value[[][]string]
		following            errgroup.Group
	)
	following.Go(func() error {
		return (&kube.Mirror[endpoints, []string]{
			Client: client, Resource: corev1.SchemeGroupVersion.WithResource("endpoints"), FieldSelector: only, Keep: addressesOfEndpoints, Into: &inEndpoints,
		}).Run(ctx)
	})
	following.Go(func() error {
		return (&kube.Mirror[discoveryv1.EndpointSlice, []string]{
			Client: client, Resource: discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), FieldSelector: only, Keep: addressesOfSlice, Into: &inSlice,
		}).Run(ctx)
	})
	for {
		servers, serversChanged := ready.Watch()
		_, records := t.Watch()
		old, oldChanged := inEndpoints.Watch()
		slice, sliceChanged := inSlice.Watch()
		pause, wanted := time.Hour, choose(servers, t.Registry())
		current := slices.Equal(slices.Concat(old...), wanted) && slices.Equal(slices.Concat(slice...), wanted)
		if len(wanted) > 0 && old != nil && slice != nil && !current {
			pause = retryPause
			for _, object := range objects(wanted) {
				if err := client.ApplyTyped(ctx, object); err != nil && ctx.Err() == nil {
					slog.Warn("cannot list the API servers for pods", "error", err)
				}
			}
		}
		if !watch.Wait(ctx, pause, append(records, serversChanged, oldChanged, sliceChanged)...) {
			return following.Wait()
		}
	}
}

// choose leaves out a server whose machine has been told to go down, unless it is the last.
func choose(ready []netip.AddrPort, registry datastore.Registry) []string {
	var all, staying []string
	for _, server := range ready {
		all = append(all, server.Addr().String())
		if !slices.ContainsFunc(registry.Nodes, func(n datastore.NodeRecord) bool {
			return n.Address == server.Addr() && registry.Cluster.SentDown(n.ID)
		}) {
			staying = append(staying, server.Addr().String())
		}
	}
	if len(staying) == 0 {
		staying = all
	}
	return slices.Sorted(slices.Values(staying))
}

type (
	endpoints = corev1.Endpoints      //nolint:staticcheck // Conformance asks for them, and Prometheus finds the API by them.
	subset    = corev1.EndpointSubset //nolint:staticcheck // The same.
)

func addressesOfEndpoints(e endpoints) (all []string) {
	for _, subset := range e.Subsets {
		for _, address := range subset.Addresses {
			if len(subset.Ports) == 1 && subset.Ports[0].Port == cluster.APIServerPort {
				all = append(all, address.IP)
			}
		}
	}
	return slices.Sorted(slices.Values(all))
}

func addressesOfSlice(slice discoveryv1.EndpointSlice) (all []string) {
	for _, endpoint := range slice.Endpoints {
		if len(slice.Ports) == 1 && ptr.Deref(slice.Ports[0].Port, 0) == cluster.APIServerPort && ptr.Deref(endpoint.Conditions.Ready, true) {
			all = append(all, endpoint.Addresses...)
		}
	}
	return slices.Sorted(slices.Values(all))
}

// objects are as the API servers would write them.
func objects(addresses []string) []runtime.Object {
	labelled := func(key, value string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{key: value}}
	}
	port := corev1.EndpointPort{Name: "https", Port: cluster.APIServerPort, Protocol: corev1.ProtocolTCP}
	old := &endpoints{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"}, ObjectMeta: labelled(discoveryv1.LabelSkipMirror, "true"),
		Subsets: []subset{{Ports: []corev1.EndpointPort{port}}},
	}
	slice := &discoveryv1.EndpointSlice{
		TypeMeta: metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"}, ObjectMeta: labelled(discoveryv1.LabelServiceName, name),
		AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol}},
	}
	for _, address := range addresses {
		old.Subsets[0].Addresses = append(old.Subsets[0].Addresses, corev1.EndpointAddress{IP: address})
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
	}
	return []runtime.Object{slice, old}
}
