package placement

import (
	"context"
	_ "embed"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/managed"
)

//go:embed webhook.yaml
var registration string

// addObjects adds what makes the API servers call the webhook.
func addObjects(objects *managed.Objects, config component.AddonsConfig) error {
	return managed.Add(objects, true, struct {
		ByPlatform, ByEdge, OptOutLabel, OptOut, ReadmitManager, DecidingLabels, Annotations string
	}{
		admission.ClientConfig(config, "/"), admission.ClientConfig(config, edgePath), admission.OptOutLabel, admission.OptOut, kube.ReadmitManager,
		string(encode(decidingLabels)), string(encode([]string{recordAnnotation, askedAnnotation})),
	}, registration)
}

// run is the webhook for this machine's API server, and the events that explain its work.
func run(ctx context.Context, s addon.Controllers) error {
	var (
		nodes      watch.Value[[]node]
		pods       watch.Value[[]waitingPod]
		daemonSets watch.Value[[]daemonSet]
	)
	hook := &webhook{catalog: newCatalog(registry.NewClient(s.Config.Registries)), objects: s.Client, nodes: &nodes, daemonSets: &daemonSets}
	for pattern, path := range map[string]string{"/{$}": "/", edgePath: edgePath} {
		s.Webhooks.Handle(pattern, admission.Webhook(func(ctx context.Context, request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
			return hook.admit(ctx, path, request)
		}))
	}
	parts, ctx := errgroup.WithContext(ctx)
	core := corev1.SchemeGroupVersion
	for _, part := range []func(context.Context) error{
		(&kube.Mirror[corev1.Node, node]{Client: s.Client, Resource: core.WithResource("nodes"), Keep: keepOfNode, Into: &nodes}).Run,
		(&kube.Mirror[corev1.Pod, waitingPod]{Client: s.Client, Resource: core.WithResource("pods"), FieldSelector: "spec.nodeName=", Keep: keepOfPod, Into: &pods}).Run,
		(&kube.Mirror[appsv1.DaemonSet, daemonSet]{Client: s.Client, Resource: appsv1.SchemeGroupVersion.WithResource("daemonsets"), Keep: keepOfDaemonSet, Into: &daemonSets}).Run,
		(&controller{client: s.Client, nodes: &nodes, pods: &pods, daemonSets: &daemonSets}).run,
		(&explainer{client: s.Client, nodes: &nodes, pods: &pods}).run,
	} {
		parts.Go(func() error { return part(ctx) })
	}
	return parts.Wait()
}
