// Package applications tells the operator what runs in the cluster, and under which links. It does nothing until it is asked.
package applications

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// maxExplained bounds the questions about pods, of which a cluster in trouble may have thousands.
const maxExplained = 20

// Addon declares it.
var Addon = addon.Addon{OnControlPlane: func(plane *addon.ControlPlane) addon.Parts {
	var (
		mu      sync.Mutex
		session kube.Session
	)
	list := func(ctx context.Context, _ rpc.Caller, _ url.Values) ([]api.Application, error) {
		mu.Lock()
		defer mu.Unlock()
		client, err := plane.API(&session)
		if err != nil {
			return nil, err
		}
		return read(ctx, client)
	}
	return addon.Parts{Routes: map[string]http.Handler{"GET " + wire.RouteApplications: rpc.FullOnly(plane.Keys, rpc.Query(plane.Keys, list))}}
}}

func read(ctx context.Context, client *kube.Client) ([]api.Application, error) {
	var (
		o       objects
		reading errgroup.Group
	)
	apps := appsv1.SchemeGroupVersion
	reading.Go(into(ctx, client, &o.deployments, apps.WithResource("deployments")))
	reading.Go(into(ctx, client, &o.statefulSets, apps.WithResource("statefulsets")))
	reading.Go(into(ctx, client, &o.daemonSets, apps.WithResource("daemonsets")))
	reading.Go(into(ctx, client, &o.services, corev1.SchemeGroupVersion.WithResource("services")))
	reading.Go(into(ctx, client, &o.ingresses, networkingv1.SchemeGroupVersion.WithResource("ingresses")))
	reading.Go(into(ctx, client, &o.routes, schema.GroupVersion(gatewayv1.GroupVersion).WithResource("httproutes")))
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	all, explained := []api.Application{}, 0
	for _, w := range o.workloads() {
		if w.Ready < w.Wanted && explained < maxExplained {
			explained++
			pods, err := kube.List[corev1.Pod](ctx, client, corev1.SchemeGroupVersion.WithResource("pods"), w.Namespace, metav1.FormatLabelSelector(w.selector))
			if err != nil {
				return nil, err
			}
			w.Trouble = troubleOf(pods)
		}
		all = append(all, w.Application)
	}
	return all, nil
}

func into[T any](ctx context.Context, client *kube.Client, list *[]T, kind schema.GroupVersionResource) func() error {
	return func() (err error) {
		*list, err = kube.List[T](ctx, client, kind, "", "")
		return err
	}
}
