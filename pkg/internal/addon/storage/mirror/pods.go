package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

// podWatcher finds out whether the pods of a silent machine could move, and moves those that have lost their volume.
type podWatcher struct {
	// looked has, by volume, the last look at its pods.
	looked map[string]look
}

type look struct {
	at     time.Time
	serial int64
}

func (w *podWatcher) round(ctx context.Context, t *term) {
	looked := map[string]look{}
	for _, v := range t.volumes() {
		s := t.survey()
		urgent := slices.ContainsFunc(v.record.Copies[:], func(c arbiter.Copy) bool {
			silent := s.now.Sub(s.nodeOf(c).heard)
			return c.Current && countCurrent(v.record) == 2 && silent > arbiter.MoveAfter/2 && silent < 5*time.Minute || s.latest(c).State.Aborted()
		})
		last := w.looked[v.name]
		if looked[v.name] = last; v.record.Epoch != s.epoch || !urgent && last.serial == v.record.Serial && time.Since(last.at) < podsPeriod {
			continue
		}
		if err := lookAtPods(ctx, t, v); err != nil {
			slog.Debug("cannot look after the pods of a mirrored volume", "claim", v.claimName(), "error", err)
		} else {
			looked[v.name] = look{time.Now(), v.record.Serial}
		}
	}
	w.looked = looked
}

func lookAtPods(ctx context.Context, t *term, v volume) error {
	pods, err := t.client.PodsWithClaim(ctx, v.claim.Namespace, v.claim.Name)
	if err != nil {
		return err
	}
	// Read after the pods, the record is no older than the one that they were scheduled by.
	all, s := t.volumes(), t.survey()
	i := slices.IndexFunc(all, func(now volume) bool { return now.name == v.name })
	if i < 0 {
		return nil
	}
	v = all[i]
	pods = slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
		return !v.bound || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed // The claim's name may have gone to another volume.
	})
	var nodes []corev1.Node
	if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !s.nodes[pod.Spec.NodeName].Live() }) {
		if nodes, err = t.client.Nodes(ctx); err != nil {
			return err
		}
	}
	t.mu.Lock()
	for i, c := range v.record.Copies {
		t.pods[c.Folder] = s.podsOn(c, v.record.Copies[1-i], pods, nodes, all)
	}
	t.mu.Unlock()
	for _, pod := range pods {
		why, fenced := s.whyMove(v, pod, pods)
		if why == "" {
			continue
		}
		remove := t.client.DeletePod
		if fenced {
			remove = t.client.AbandonPod
		}
		if failure := remove(ctx, pod); failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		t.Record("moved the pod "+pod.Namespace+"/"+pod.Name+" from "+pod.Spec.NodeName+" to its mirrored volume", why)
		event := kube.Warning{About: v.claim, Reason: "Moved", Message: fmt.Sprintf("The pod %s is deleted, because %s.", pod.Name, why)}
		_ = new(kube.Warner).Warn(ctx, t.client, []kube.Warning{event}) // A namespace that is ending takes no event.
	}
	return err
}

// podsOn says whether the pods on a copy's node would be made again on that of the other, if it were outdated.
func (s survey) podsOn(c, heir arbiter.Copy, pods []corev1.Pod, nodes []corev1.Node, all []volume) arbiter.Pods {
	i := slices.IndexFunc(nodes, func(n corev1.Node) bool { return n.Name == c.Node })
	// A kubelet that reaches any API server keeps its Node ready.
	gone := i >= 0 && kube.ReadyCondition(nodes[i]).Status != corev1.ConditionTrue
	found := arbiter.NoPods
	for _, pod := range pods {
		switch {
		case pod.Spec.NodeName != c.Node:
		case gone && (pod.DeletionTimestamp != nil || !s.nodeOf(c).sentDown && canMove(pod, heir.Node, nodes, all)):
			found = arbiter.Movable
		default:
			return arbiter.Pinned
		}
	}
	return found
}

func canMove(pod corev1.Pod, to string, nodes []corev1.Node, all []volume) bool {
	staysBehind := func(mounted corev1.Volume) bool {
		return kube.HoldsData(mounted) && !slices.ContainsFunc(all, func(v volume) bool {
			there, _ := v.copyOn(to)
			return mounted.PersistentVolumeClaim != nil && v.bound && v.claimName() == pod.Namespace+"/"+mounted.PersistentVolumeClaim.ClaimName && there.Current
		})
	}
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Kind != "DaemonSet" && !kube.AsksToStay(pod) && len(pod.Spec.ResourceClaims) == 0 && !slices.ContainsFunc(pod.Spec.Volumes, staysBehind) &&
		slices.ContainsFunc(kube.HomesFor(pod, nodes, nil), func(n corev1.Node) bool { return n.Name == to })
}

// whyMove says why a pod cannot have the volume where it is. One that is fenced can write no more, so its node is not waited for.
func (s survey) whyMove(v volume, pod corev1.Pod, pods []corev1.Pod) (why string, fenced bool) {
	node := pod.Spec.NodeName
	own, _ := v.copyOn(node)
	user, _ := v.record.Sides(v.record.User)
	ending, replaced, started := pod.DeletionTimestamp != nil, metav1.GetControllerOf(&pod) != nil, pod.Status.Phase == corev1.PodRunning
	switch aborted := s.latest(own).State.Aborted(); {
	case !own.Current && !s.nodes[node].Live():
		return node + " is gone, and its copy is outdated", true
	case ending:
	case aborted:
		return "its volume has failed on " + node, false
	case !own.Current && (replaced || started):
		return node + " has no current copy", false
	case replaced && !started && user != nil && user.Node != node && slices.ContainsFunc(pods, func(other corev1.Pod) bool { return other.Spec.NodeName == user.Node && other.DeletionTimestamp == nil }):
		return "the volume is in use on " + user.Node, false
	}
	return "", false
}
