package scrape

import (
	"context"
	_ "embed"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

//go:embed standin.yaml
var standInTemplate string

// standIn is a DaemonSet with the label that a component's pods have under kubeadm.
// Monitoring charts find a component by that, and here it is a program of the host.
type standIn struct{ Name, Label, NodeLabel string }

const voterLabel = "node-role.kubernetes.io/control-plane"

var standIns = [...]standIn{
	{"etcd", "component", voterLabel},
	{"kube-controller-manager", "component", kube.RunsLabel + "kube-controller-manager"},
	{"kube-scheduler", "component", kube.RunsLabel + "kube-scheduler"},
	{cluster.KubeProxy, "k8s-app", kube.NativeLabel},
}

// keepStandIns runs each only while a Service selects it.
func keepStandIns(ctx context.Context, client *kube.Client, config component.AddonsConfig) error {
	services := &kube.Mirror[corev1.Service, map[string]string]{
		Client: client, Resource: corev1.SchemeGroupVersion.WithResource("services"), FieldSelector: "metadata.namespace=" + metav1.NamespaceSystem,
		Keep: func(service corev1.Service) map[string]string { return service.Spec.Selector },
	}
	selected := func(selectors []map[string]string) (wanted [len(standIns)]bool) {
		for i, s := range standIns {
			wanted[i] = config.Settings.Has(s.Name) && slices.ContainsFunc(selectors, func(selector map[string]string) bool { return selector[s.Label] == s.Name })
		}
		return wanted
	}
	return managed.Following(ctx, services, selected, func(ctx context.Context, wanted [len(standIns)]bool) error {
		applier := managed.Applier{Client: client}
		for i, s := range standIns {
			if err := managed.Add(&applier.Objects, wanted[i], s, standInTemplate); err != nil {
				return err
			}
		}
		return applier.Run(ctx)
	})
}
