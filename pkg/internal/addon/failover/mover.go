package failover

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// goneReason is that of the Node's condition Ready, by which the next leader knows it.
const goneReason = "MachineGone"

// atOnce lets the pods of a full node wait for a slow registry together.
const atOnce = 32

// mover is the real Kubernetes.
type mover struct {
	client     *kube.Client
	registries *registry.Client
	shared     watch.View[[]wire.SharedImage]
	record     func(what, why string)
}

func (m mover) sight(ctx context.Context, name string) (sighting, error) {
	node, err := m.client.Node(ctx, name)
	if apierrors.IsNotFound(err) {
		return sighting{}, nil
	} else if err != nil {
		return sighting{}, err
	}
	lease, err := m.client.NodeLease(ctx, name)
	ready := kube.ReadyCondition(node)
	declared := ready.Reason == goneReason && time.Since(ready.LastTransitionTime.Time) < together
	return sighting{lease: lease, fresh: ready.Status == corev1.ConditionTrue || declared}, err
}

func (m mover) unroute(ctx context.Context, node string) error {
	m.record("Services stopped sending to "+node, "the machine neither checks in nor answers")
	return m.client.DeclareUnreachable(ctx, node, goneReason, "The machine neither checks in with nodeinit's leader nor answers it.")
}

func (m mover) move(ctx context.Context, node string, silent []string) error {
	// A controller manager that has just taken over could make the replacements before it taints the Node.
	if err := m.client.ChangeTaints(ctx, node, nil, []string{corev1.TaintNodeUnreachable + ":NoSchedule"}); err != nil {
		return err
	}
	nodes, err := m.client.Nodes(ctx)
	if err != nil {
		return err
	}
	pods, err := m.client.WorkloadsOn(ctx, node)
	if err != nil {
		return err
	}
	images := imagesAtHand(nodes, m.shared.Get(), silent)
	var moves errgroup.Group
	moves.SetLimit(atOnce)
	for _, pod := range pods {
		moves.Go(func() error { return m.movePod(ctx, images, pod, kube.HomesFor(pod, nodes, silent)) })
	}
	return moves.Wait()
}

func (m mover) movePod(ctx context.Context, images atHand, pod corev1.Pod, homes []corev1.Node) error {
	template, err := m.client.ReplicaTemplate(ctx, pod.Namespace, metav1.GetControllerOf(&pod))
	if err != nil {
		return err
	}
	why := obstacle(pod, template)
	if why == "" && len(homes) == 0 {
		why = "no other node admits it"
	} else if why == "" {
		if image := m.missingImage(ctx, images, pod, homes); image != "" {
			why = fmt.Sprintf("another node lacks the image %s, and cannot pull it", image)
		}
	}
	event := kube.Warning{
		About:  corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Reason: "NotMoved", Message: fmt.Sprintf("%s is gone. The pod is not moved early, because %s.", pod.Spec.NodeName, why),
	}
	if why == "" {
		if err := m.client.DeletePod(ctx, pod); err != nil {
			return err
		}
		m.record("moved the pod "+pod.Namespace+"/"+pod.Name, pod.Spec.NodeName+" is gone")
		event.Reason, event.Message = "Moved", pod.Spec.NodeName+" is gone, so the pod is made again on another node."
	} else {
		m.record("left the pod "+pod.Namespace+"/"+pod.Name+" on "+pod.Spec.NodeName+" to Kubernetes", why)
	}
	_ = new(kube.Warner).Warn(ctx, m.client, []kube.Warning{event}) // A namespace that is ending takes no event.
	return nil
}
