package policy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

// AbleLabel is "true" on the Nodes that enforce policies. A pod that one selects requires it.
const AbleLabel = "nodeinit.internal/network-policy"

// node is what is kept of one.
type node struct {
	name string
	able bool
	// silentAt is the resource version of one of our Nodes that has no AbleLabel, as none of an earlier release has.
	silentAt string
}

func nodeOf(from metav1.PartialObjectMetadata) node {
	value, labelled := from.Labels[AbleLabel]
	if _, ours := from.Labels[kube.IDLabel]; ours && !labelled {
		return node{from.Name, true, from.ResourceVersion}
	}
	return node{name: from.Name, able: value == "true"}
}

// Placer registers the webhook, and sees to the pods that it could not: those from before their policy, or their label.
// What it does is idempotent, so every control-plane node runs one.
type Placer struct {
	Client *kube.Client
	Config component.AddonsConfig

	nodes  watch.Value[[]node]
	scopes watch.Value[[]scope]
	pods   watch.Value[[]pod]
	risk   watch.Value[risk]
	warner kube.Warner
}

// risk is known once the nodes and the policies are listed.
type risk struct {
	known      bool
	namespaces string
}

// Run labels the nodes of an earlier release even without a policy: after a rollback nobody would. It follows the pods only while some node cannot enforce a policy.
func (p *Placer) Run(ctx context.Context) error {
	if !p.Config.Settings.Has(cluster.NetworkPolicy) {
		return p.register(ctx, risk{})
	}
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return watch.Each(ctx, &p.risk, func(r risk) risk { return r }, p.register) })
	parts.Go(func() error { return followScopes(ctx, p.Client, &p.scopes) })
	parts.Go(func() error {
		return (&kube.Mirror[metav1.PartialObjectMetadata, node]{Client: p.Client, Resource: corev1.SchemeGroupVersion.WithResource("nodes"), Keep: nodeOf, Into: &p.nodes}).Run(ctx)
	})
	parts.Go(func() error {
		return watch.While(ctx, &p.scopes, func(all []scope) bool { return len(all) > 0 }, p.followPods)
	})
	parts.Go(func() error { return p.followRisk(ctx) })
	// The pause lets a burst of changes make one round.
	for watch.Wait(ctx, time.Second) {
		nodes, nodesChanged := p.nodes.Watch()
		scopes, scopesChanged := p.scopes.Watch()
		pods, podsChanged := p.pods.Watch()
		pause := kube.WarningRefresh
		if err := p.converge(ctx, nodes, scopes, pods); err != nil {
			slog.Debug("pods are not yet where their policies hold", "error", err)
			pause = checkPeriod
		}
		watch.Wait(ctx, pause, nodesChanged, scopesChanged, podsChanged)
	}
	return parts.Wait()
}

func (p *Placer) followRisk(ctx context.Context) error {
	for {
		nodes, nodesChanged := p.nodes.Watch()
		scopes, scopesChanged := p.scopes.Watch()
		if nodes != nil && scopes != nil {
			p.risk.Set(risk{true, namespacesAtRisk(nodes, scopes)})
		}
		if !watch.Wait(ctx, time.Hour, nodesChanged, scopesChanged) {
			return nil
		}
	}
}

func (p *Placer) register(ctx context.Context, r risk) error {
	objects, err := registration(p.Config, r.namespaces)
	if err != nil {
		return err
	}
	return (&managed.Applier{Client: p.Client, Objects: objects}).Run(ctx)
}

func (p *Placer) followPods(ctx context.Context) error {
	return watch.While(ctx, &p.nodes, func(all []node) bool { return len(unable(all)) > 0 }, func(ctx context.Context) error {
		defer p.pods.Set(nil)
		return (&kube.Mirror[corev1.Pod, pod]{Client: p.Client, Resource: podsResource, FieldSelector: unfinishedPods, Keep: podOf, Into: &p.pods}).Run(ctx)
	})
}

func (p *Placer) converge(ctx context.Context, nodes []node, scopes []scope, pods []pod) error {
	var failures []error
	for _, n := range nodes {
		if n.silentAt != "" {
			failures = append(failures, p.Client.LabelUnchangedNode(ctx, n.name, n.silentAt, AbleLabel, "true"))
		}
	}
	if len(pods) == 0 {
		return errors.Join(failures...)
	}
	since, err := p.Client.WebhookCreated(ctx, webhookName)
	if err != nil {
		return err
	}
	evict, warnings := misplaced(nodes, scopes, pods, since)
	failures = append(failures, p.warner.Warn(ctx, p.Client, warnings))
	for _, about := range evict {
		failures = append(failures, p.Client.EvictPod(ctx, about))
	}
	return errors.Join(failures...)
}

func unable(nodes []node) (names []string) {
	for _, n := range nodes {
		if !n.able {
			names = append(names, n.name)
		}
	}
	return names
}

// misplaced evicts nothing that ran with its policy before since, when an upgrade brought this rule.
func misplaced(nodes []node, scopes []scope, pods []pod, since time.Time) (evict []corev1.ObjectReference, warnings []kube.Warning) {
	barred := unable(nodes)
	for _, p := range pods {
		selecting := slices.DeleteFunc(slices.Clone(scopes), func(s scope) bool { return !s.selects(p) })
		if len(selecting) == 0 || len(barred) == 0 || !p.stuck && !slices.Contains(barred, p.node) {
			continue
		}
		what := fmt.Sprintf("so it can run only on a node with the label %s=true. %d of %d nodes lack it, such as %s. Give a DaemonSet that node selector.", AbleLabel, len(barred), len(nodes), barred[0])
		isNew := !p.created.Before(since) || slices.ContainsFunc(selecting, func(s scope) bool { return !s.created.Before(since) })
		switch {
		case p.node == "":
		case p.movable && isNew:
			evict = append(evict, p.about)
			what = fmt.Sprintf("and %s cannot enforce policies, so the pod is evicted.", p.node)
		default:
			what = fmt.Sprintf("but %s cannot enforce policies. Delete the pod; a new one goes to a node that can.", p.node)
		}
		warnings = append(warnings, kube.Warning{
			About: p.about, Reason: "PolicyNotEnforced", Message: fmt.Sprintf("The NetworkPolicy %s selects this pod, %s", selecting[0].name, what),
		})
	}
	return evict, warnings
}
