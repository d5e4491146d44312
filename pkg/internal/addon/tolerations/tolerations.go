// Package tolerations keeps Kubernetes from evicting the pods of an edge node that it cannot reach. They are most likely running.
//
// Admission does not know a pod's node, so its tolerations are changed once it has one. That restarts nothing.
package tolerations

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// WithoutEviction returns tolerations with which a pod stays on an unreachable node, or nil if it has such.
func WithoutEviction(given []corev1.Toleration) []corev1.Toleration {
	next, tolerated, changed := slices.Clone(given), false, false
	for i, t := range next {
		if kube.ToleratesSilence(t) {
			tolerated, changed, next[i].TolerationSeconds = true, changed || t.TolerationSeconds != nil, nil
		}
	}
	switch {
	case !tolerated:
		return append(next, corev1.Toleration{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute})
	case changed:
		return next
	}
	return nil
}

// tenant is zero for a pod that needs no change on any node.
type tenant struct {
	pod         corev1.ObjectReference
	node        string
	tolerations []corev1.Toleration
}

func keepOfPod(p corev1.Pod) tenant {
	if wanted := WithoutEviction(p.Spec.Tolerations); wanted != nil {
		return tenant{corev1.ObjectReference{Namespace: p.Namespace, Name: p.Name, ResourceVersion: p.ResourceVersion}, p.Spec.NodeName, wanted}
	}
	return tenant{}
}

// Run follows all pods only while the cluster has an edge node. Every voter may run it.
func Run(ctx context.Context, client *kube.Client) error {
	var nodes watch.Value[[]string]
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error {
		return (&kube.Mirror[metav1.PartialObjectMetadata, string]{
			Client: client, Resource: corev1.SchemeGroupVersion.WithResource("nodes"), LabelSelector: kube.EdgeLabel + "=true",
			Keep: func(n metav1.PartialObjectMetadata) string { return n.Name }, Into: &nodes,
		}).Run(ctx)
	})
	parts.Go(func() error {
		return watch.While(ctx, &nodes, func(names []string) bool { return len(names) > 0 }, func(ctx context.Context) error { return keep(ctx, client, &nodes) })
	})
	return parts.Wait()
}

func keep(ctx context.Context, client *kube.Client, nodes *watch.Value[[]string]) error {
	var tenants watch.Value[[]tenant]
	var following errgroup.Group
	following.Go(func() error {
		return (&kube.Mirror[corev1.Pod, tenant]{Client: client, Resource: corev1.SchemeGroupVersion.WithResource("pods"), Keep: keepOfPod, Into: &tenants}).Run(ctx)
	})
	for {
		edges, nodesChanged := nodes.Watch()
		all, podsChanged := tenants.Watch()
		pause := time.Hour
		for _, t := range all {
			if !slices.Contains(edges, t.node) {
				continue
			}
			if err := client.SetTolerations(ctx, t.pod, t.tolerations); err != nil {
				slog.Debug("cannot keep a pod on its edge node", "pod", t.pod.Name, "error", err)
				pause = time.Second
			}
		}
		if !watch.Wait(ctx, pause, nodesChanged, podsChanged) {
			return following.Wait()
		}
	}
}
