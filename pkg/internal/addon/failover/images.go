package failover

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
)

// lookUpTimeout is for all images of a pod.
const lookUpTimeout = 4 * time.Second

// toPull returns the containers whose image one of the homes, any of which the scheduler may choose, would have to pull.
func toPull(pod corev1.Pod, homes []corev1.Node) []corev1.Container {
	return slices.DeleteFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		name, _ := registry.FullName(c.Image) // No node holds an image without a name.
		lacks := func(node corev1.Node) bool {
			_, held := platform.DecodeHoldings(node.Annotations[platform.HoldingsAnnotation])[name]
			return !held
		}
		return strings.HasPrefix(name, platform.SystemImages) || c.ImagePullPolicy != corev1.PullAlways && !slices.ContainsFunc(homes, lacks)
	})
}

// missingImage names an image that a pod could not get. Its replacement would wait for that even after the old machine is back.
func (m mover) missingImage(ctx context.Context, images *registry.Client, pod corev1.Pod, homes []corev1.Node) string {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	for _, c := range toPull(pod, homes) {
		name, err := registry.FullName(c.Image)
		resolves := func(login registry.Login) bool {
			_, err := images.Resolve(ctx, name, login)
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
