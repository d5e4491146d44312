package kube

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestWhatMayTakeDataAlongIsKnown(t *testing.T) {
	for ref, want := range map[Ref]bool{
		{APIVersion: "v1", Kind: "ConfigMap"}:                              false,
		{APIVersion: "apps/v1", Kind: "Deployment"}:                        false,
		{APIVersion: "networking.k8s.io/v1", Kind: "Ingress"}:              false,
		{APIVersion: "v1", Kind: "Namespace"}:                              true,
		{APIVersion: "v1", Kind: "PersistentVolumeClaim"}:                  true,
		{APIVersion: "apps/v1", Kind: "StatefulSet"}:                       true,
		{APIVersion: "snapshot.storage.k8s.io/v1", Kind: "VolumeSnapshot"}: true,
		{APIVersion: "db.example.net/v1", Kind: "Cluster"}:                 true,
	} {
		if ref.MayHoldData() != want {
			t.Errorf("%s: want %t", ref.Kind, want)
		}
	}
}

func TestChangingTaintsLeavesThoseOfOthers(t *testing.T) {
	present := []corev1.Taint{{Key: "old", Effect: "NoSchedule"}, {Key: "mine", Effect: "NoExecute"}, {Key: "gpu", Value: "a", Effect: "NoSchedule"}}
	var got []string
	for _, taint := range changedTaints(present, []string{"old:NoSchedule", "mine=other:NoExecute"}, []string{"gpu=b:NoSchedule", "new:NoExecute"}) {
		got = append(got, taint.ToString())
	}
	if want := []string{"mine:NoExecute", "gpu=b:NoSchedule", "new:NoExecute"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
