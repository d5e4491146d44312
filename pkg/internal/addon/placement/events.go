package placement

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/admission"
)

const (
	eventReason = "ImagePlatformMismatch"
	eventRetry  = 5 * time.Second
)

// node is what placement needs of a Node.
type node struct {
	platform platform.Platform
	holdings platform.Holdings
	name     string
	labels   map[string]string
	// wasOpen is true of an edge node that has taken any pod, until its tenants are known.
	edge, wasOpen bool
	tenants       []string
}

func keepOfNode(n corev1.Node) node {
	return node{
		name: n.Name, labels: n.Labels, edge: kube.IsEdgeNode(n), wasOpen: kube.WasOpenEdgeNode(n), tenants: kube.EdgeTenants(n),
		platform: platform.Of(n.Labels[corev1.LabelOSStable], n.Labels[corev1.LabelArchStable]),
		holdings: platform.DecodeHoldings(n.Annotations[platform.HoldingsAnnotation]),
	}
}

// waitingPod is a pod that has no node yet.
type waitingPod struct {
	reference corev1.ObjectReference
	version   string
	record    record
	images    []string
	spec      corev1.PodSpec
	owner     metav1.OwnerReference
	// refused is true once the scheduler has found no node for it.
	refused bool
}

func keepOfPod(p corev1.Pod) waitingPod {
	return waitingPod{
		reference: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID},
		version:   p.ResourceVersion, images: imagesOf(p.Spec), spec: schedulingOf(p.Spec), owner: controllerOf(&p),
		record: recordIn(p.Annotations),
		refused: slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		}),
	}
}

// excluded returns the platform of each node that cannot run a record's images.
func excluded(r record, nodes []node) (platforms []platform.Platform) {
	shared := r.shared()
	for _, n := range nodes {
		if !slices.Contains(shared, n.platform) {
			platforms = append(platforms, n.platform)
		}
	}
	return platforms
}

// explain says what the scheduler's own event, which only speaks of affinity, does not. It is empty if platforms play no part.
func explain(pod waitingPod, nodes []node) string {
	out := excluded(pod.record, nodes)
	if !pod.refused || len(pod.record.Images) == 0 || len(out) == 0 {
		return ""
	}
	who := fmt.Sprintf("%d of %d nodes cannot", len(out), len(nodes))
	if len(out) == len(nodes) {
		who = "No node can"
	}
	return fmt.Sprintf("%s run this pod's images: %s, and the nodes in question are %s. Use other images, add a node that fits, or label the pod %s=%s.",
		who, pod.record.describe(pod.images), platform.NewSet(out...), admission.OptOutLabel, admission.OptOut)
}

// explainer gives waiting pods their events.
type explainer struct {
	client *kube.Client
	nodes  *watch.Value[[]node]
	pods   *watch.Value[[]waitingPod]
}

func (e *explainer) run(ctx context.Context) error {
	var warner kube.Warner
	for {
		nodes, nodesChanged := e.nodes.Watch()
		pods, podsChanged := e.pods.Watch()
		var warnings []kube.Warning
		for _, pod := range pods {
			if message := explain(pod, nodes); message != "" {
				warnings = append(warnings, kube.Warning{About: pod.reference, Reason: eventReason, Message: message})
			}
		}
		pause := kube.WarningRefresh
		if err := warner.Warn(ctx, e.client, warnings); err != nil {
			slog.Debug("cannot record an event", "error", err)
			pause = eventRetry
		}
		if !watch.Wait(ctx, pause, nodesChanged, podsChanged) {
			return nil
		}
	}
}
