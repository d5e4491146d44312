package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// registerWithin is how long a kubelet may take to make its Node.
const registerWithin = 3 * time.Minute

// runNode starts each unit once what it needs is there, which spares it its own back-off.
func (w *Worker) runNode(ctx context.Context, n component.Node) (ready bool, _ health.Condition) {
	var err error
	if n.Limits, err = w.Limiter.Limits(ctx, n, w.Self.Get().LocalMember.PeerName != ""); err != nil {
		return false, units.Condition(err)
	}
	if !w.Units.Configured(component.KubeletUnit) {
		w.missingSince = time.Now()
	}
	if err := w.Units.Ensure(ctx, n.Kubelet()); err != nil {
		return false, units.Condition(err)
	}
	node, err := w.ownNode(ctx, n)
	if apierrors.IsNotFound(err) {
		// A kubelet registers only as it starts, so a deleted Node needs a new one.
		if time.Since(w.missingSince) > w.Slowness.Stretch(registerWithin) {
			return false, units.Condition(w.Units.Stop(ctx, Units...))
		}
		return false, notReady("the kubelet has not registered the node yet")
	}
	if err != nil {
		return false, health.Condition{
			Code:   health.APIUnreachable,
			Cause:  "cannot read this node's Node: " + err.Error(),
			Remedy: "It is tried again. If this lasts, see the conditions of the control-plane nodes.",
		}
	}
	w.missingSince = time.Time{}
	cniConfig, _ := w.Probes.CNIConfig()
	if node.Spec.PodCIDR == "" {
		// flannel waits for the range itself. Not so where it could hide a move from an earlier one,
		// nor on a slow machine, where it would take the CPU from the controller manager that is starting.
		if len(cniConfig) == 0 && w.Slowness <= 1 && !n.IsEdge() && hasAddress(node, n) {
			if err := w.runNetwork(ctx, n, n.Flannel()); err != nil {
				return false, units.Condition(err)
			}
		}
		return false, notReady("the controller manager has not given the node a pod range yet")
	}
	if i := slices.IndexFunc(node.Spec.PodCIDRs, func(podRange string) bool { return rangeMoved(cniConfig, podRange) }); i >= 0 {
		if err := w.Units.Reboot(ctx); err != nil {
			return false, units.Condition(err)
		}
		return false, notReady("its pod range has changed to " + node.Spec.PodCIDRs[i] + ", so it reboots")
	}
	w.Node.Set(n)
	// An edge node may be without its uplink.
	if err := w.relabel(ctx, node, n); err != nil && !n.IsEdge() {
		return false, notReady("cannot set its labels: " + err.Error())
	}
	if err := w.publishHoldings(ctx, node, n); err != nil {
		slog.Debug("cannot list the images on the Node", "error", err) // The node works without.
	}
	if !hasAddress(node, n) {
		return false, notReady("the kubelet has not reported the node's address yet")
	}
	network := n.Flannel()
	if n.IsEdge() {
		network = n.IslandNetwork(node.Spec.PodCIDRs)
	}
	if err := w.runNetwork(ctx, n, network); err != nil {
		return false, units.Condition(err)
	}
	if why := w.unreadiness(ctx, node, n.Settings); why != "" {
		return false, notReady(why)
	}
	return true, health.Condition{}
}

func hasAddress(node corev1.Node, n component.Node) bool {
	return slices.Contains(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: n.Address.String()})
}

func (w *Worker) runNetwork(ctx context.Context, n component.Node, flannel units.Spec) error {
	return cmp.Or(w.Units.Keep(ctx, flannel, n.Settings.Has(cluster.Flannel)), w.Units.Keep(ctx, n.KubeProxy(), n.Settings.Has(cluster.KubeProxy)))
}

func (w *Worker) ownNode(ctx context.Context, n component.Node) (corev1.Node, error) {
	client, err := w.Probes.API(n.Access())
	if err != nil {
		return corev1.Node{}, err
	}
	node, err := client.Node(ctx, n.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return client.Node(ctx, n.Name) // The first may have gone to a server that has just died.
	}
	return node, err
}

// relabel brings a Node that the kubelet did not create, after a re-flash or an
// edit of the seed, up to date. The kubelet sets labels only on a new one.
func (w *Worker) relabel(ctx context.Context, node corev1.Node, n component.Node) error {
	changed, given := labelChanges(node, n.Labels()), n.Labels().String()
	if len(changed) == 0 && node.Annotations[givenAnnotation] == given {
		return nil
	}
	client, err := w.Probes.API(n.Access())
	if err == nil && len(changed) > 0 {
		err = client.SetNodeLabels(ctx, n.Name, changed)
	}
	if err != nil {
		return err
	}
	return client.AnnotateNode(ctx, n.Name, givenAnnotation, given)
}

// publishHoldings lets admission know the platforms of images that no registry can tell it.
func (w *Worker) publishHoldings(ctx context.Context, node corev1.Node, n component.Node) error {
	holdings, published := w.Holdings.Get(), node.Annotations[platform.HoldingsAnnotation]
	if holdings == nil || len(holdings) == 0 && published == "" || holdings.Encode() == published {
		return nil
	}
	client, err := w.Probes.API(n.Access())
	if err != nil {
		return err
	}
	return client.AnnotateNode(ctx, n.Name, platform.HoldingsAnnotation, holdings.Encode())
}

// unreadiness asks the components too, since a Node is still Ready from before a power cut.
func (w *Worker) unreadiness(ctx context.Context, node corev1.Node, settings cluster.Settings) string {
	if _, err := w.Probes.CNIConfig(); err != nil && settings.Has(cluster.Flannel) {
		return "flannel has not set up the pod network yet"
	}
	if !w.healthy(ctx, component.KubeletHealthURL) {
		return "the kubelet is not healthy"
	}
	if settings.Has(cluster.KubeProxy) && !w.healthy(ctx, component.KubeProxyHealthURL) {
		return "kube-proxy has not set up Services yet"
	}
	if ready := kube.ReadyCondition(node); ready.Status == corev1.ConditionTrue {
		return ""
	} else if ready.Status != "" {
		return "Kubernetes says: " + ready.Message
	}
	return "the kubelet has not reported yet"
}

func (w *Worker) healthy(ctx context.Context, url string) bool {
	ctx, cancel := context.WithTimeout(ctx, w.Slowness.Stretch(5*time.Second))
	defer cancel()
	return w.Probes.Healthy(ctx, url)
}

func notReady(why string) health.Condition {
	return health.Condition{
		Code:   health.NodeNotReady,
		Cause:  fmt.Sprintf("the node is not Ready: %s", why),
		Remedy: "This passes as a node starts. If it lasts, see `nodeinit logs NODE` for kubelet, flannel or kube-proxy.",
	}
}
