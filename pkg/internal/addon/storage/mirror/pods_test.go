package mirror

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

func podOn(node string) corev1.Pod {
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}}},
		Spec:       corev1.PodSpec{NodeName: node, Volumes: []corev1.Volume{claimed("db")}},
	}
}

func claimed(name string) corev1.Volume {
	return corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}
}

func TestOnlyAPodThatWouldStartOnTheOtherCopyIsMovable(t *testing.T) {
	type scene struct {
		*pair
		pod   *corev1.Pod
		nodes []corev1.Node
	}
	stay := []corev1.Toleration{{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists}}
	for name, test := range map[string]struct {
		edit func(scene)
		want arbiter.Pods
	}{
		"a StatefulSet's":        {func(scene) {}, arbiter.Movable},
		"on the other node":      {func(s scene) { s.pod.Spec.NodeName = "b" }, arbiter.NoPods},
		"with no controller":     {func(s scene) { s.pod.OwnerReferences = nil }, arbiter.Pinned},
		"with a toleration":      {func(s scene) { s.pod.Spec.Tolerations = stay }, arbiter.Pinned},
		"when that has run out":  {func(s scene) { s.pod.Spec.Tolerations, s.pod.DeletionTimestamp = stay, new(metav1.Now()) }, arbiter.Movable},
		"with a local claim too": {func(s scene) { s.pod.Spec.Volumes = append(s.pod.Spec.Volumes, claimed("logs")) }, arbiter.Pinned},
		"beside a cordon":        {func(s scene) { s.nodes[1].Spec.Unschedulable = true }, arbiter.Pinned},
		"whose kubelet is heard": {func(s scene) { s.nodes[0].Status = s.nodes[1].Status }, arbiter.Pinned},
		"during a reboot":        {func(s scene) { s.pair.nodes["a"] = machine{PeerStatus: s.pair.nodes["a"].PeerStatus, sentDown: true} }, arbiter.Pinned},
	} {
		s := scene{newPair(), new(podOn("a")), []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}}}
		s.nodes[1].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		test.edit(s)
		if got := s.podsOn(s.record.Copies[0], s.record.Copies[1], []corev1.Pod{*s.pod}, s.nodes, []volume{s.volume}); got != test.want {
			t.Errorf("a pod %s is %d, want %d", name, got, test.want)
		}
	}
}

func TestAPodIsAbandonedOnlyOnceItsCopyIsOutdated(t *testing.T) {
	p := newPair()
	expect := func(what string, pod corev1.Pod, moves, fenced bool) {
		t.Helper()
		if why, got := p.whyMove(p.volume, pod, []corev1.Pod{podOn("a"), pod}); (why != "") != moves || got != fenced {
			t.Errorf("%s: got %q, %t", what, why, got)
		}
	}
	expect("the one that has the volume", podOn("a"), false, false)
	expect("a second that was sent to the other copy", podOn("b"), true, false)
	p.silence("a")
	expect("on a silent machine", podOn("a"), false, false)
	p.record.Copies[0].Current, p.record.User = false, ""
	expect("once that is fenced", podOn("a"), true, true)
	expect("its successor", podOn("b"), false, false)
}
