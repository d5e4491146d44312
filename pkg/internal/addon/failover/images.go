package failover

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// lookUpTimeout is for all images of a pod.
const lookUpTimeout = 4 * time.Second

// atHand is the images that need no registry.
type atHand struct {
	// held is by node.
	held map[string]platform.Holdings
	// fromPeers has the platforms of each name that a node which is on can give to others.
	fromPeers map[string]platform.Set
}

func imagesAtHand(nodes []corev1.Node, shared []wire.SharedImage, silent []string) atHand {
	images, serving := atHand{held: map[string]platform.Holdings{}, fromPeers: map[string]platform.Set{}}, map[string]bool{}
	for _, node := range nodes {
		images.held[node.Name] = platform.DecodeHoldings(node.Annotations[platform.HoldingsAnnotation])
		serving[node.Name] = !kube.IsEdgeNode(node) && !slices.Contains(silent, node.Name)
	}
	for _, image := range shared {
		for kind, holders := range image.Holders {
			if slices.ContainsFunc(holders, func(name string) bool { return serving[name] }) {
				images.fromPeers[image.Name] = append(images.fromPeers[image.Name], kind)
			}
		}
	}
	return images
}

// toPull returns the containers for which one of the homes, any of which the scheduler may choose, would need a registry.
func (a atHand) toPull(pod corev1.Pod, homes []corev1.Node) []corev1.Container {
	return slices.DeleteFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		name, _ := registry.FullName(c.Image) // No node holds an image without a name.
		needsRegistry := func(node corev1.Node) bool {
			_, held := a.held[node.Name][name]
			kind := platform.Of(node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelArchStable])
			shared := node.Labels[kube.NativeLabel] != "" && slices.Contains(a.fromPeers[name], kind)
			return (!held || c.ImagePullPolicy == corev1.PullAlways) && (!shared || c.ImagePullPolicy == corev1.PullNever)
		}
		return strings.HasPrefix(name, platform.SystemImages) || !slices.ContainsFunc(homes, needsRegistry)
	})
}

// missingImage names an image that a pod could not get. Its replacement would wait for that even after the old machine is back.
func (m mover) missingImage(ctx context.Context, images atHand, pod corev1.Pod, homes []corev1.Node) string {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	for _, c := range images.toPull(pod, homes) {
		name, err := registry.FullName(c.Image)
		resolves := func(login registry.Login) bool {
			_, err := m.registries.Resolve(ctx, name, login)
			return err == nil
		}
		if err != nil || c.ImagePullPolicy == corev1.PullNever || !slices.ContainsFunc(m.logins(ctx, pod, name), resolves) {
			return c.Image
		}
	}
	return ""
}

// logins are in the kubelet's order. The empty one stands for the seed's.
func (m mover) logins(ctx context.Context, pod corev1.Pod, image string) (logins []registry.Login) {
	for _, secret := range pod.Spec.ImagePullSecrets {
		content, _ := m.client.PullSecret(ctx, pod.Namespace, secret.Name) // The look-up fails for want of it.
		logins = append(logins, registry.LoginsFor(image, content)...)
	}
	return append(logins, registry.Login{})
}
