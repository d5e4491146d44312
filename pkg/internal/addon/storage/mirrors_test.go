package storage

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
)

func TestEachNodeOwnsOnlyItsPartOfAMirroredVolume(t *testing.T) {
	r := arbiter.Record{
		Copies:  [2]arbiter.Copy{{Node: "n1", Folder: "mirror-pvc-x~1", Current: true}, {Node: "n2", Folder: "mirror-pvc-x~2"}},
		Source:  arbiter.Copy{Node: "n1", Folder: shop},
		Retired: [4]arbiter.Copy{{Node: "n3", Folder: "mirror-pvc-x~0"}},
	}
	pv := asMirrored(newVolume("pv", "n1", "mirror-pvc-x~1", false, corev1.PersistentVolumeClaim{}, corev1.PersistentVolumeReclaimDelete), r)
	for node, want := range map[string]string{"n1": "mirror-pvc-x~1:false " + shop + ":false ", "n2": "mirror-pvc-x~2:false ", "n3": "mirror-pvc-x~0:true ", "n4": ""} {
		got := ""
		for _, o := range ownersOn(node, []volume{keepOfVolume(*pv)}, nil) {
			got += fmt.Sprintf("%s:%t ", o.Folder, o.Doomed)
		}
		if got != want {
			t.Errorf("%s owns %q, want %q", node, got, want)
		}
	}
	if local, ours := LocalOf(*pv, nil); !ours || local.Node != "n1" || local.Folder != "mirror-pvc-x" {
		t.Errorf("a backup reads %+v", local)
	}
}

func TestARestoredClaimsClassSaysHowManyCopiesItHas(t *testing.T) {
	mirrored := deleted
	mirrored.Folder = "mirror-pvc-x~1"
	existing := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("own")}}
	classOf := func(_ *corev1.PersistentVolume, pvc *corev1.PersistentVolumeClaim) string {
		return *pvc.Spec.StorageClassName
	}
	got := [4]string{
		classOf(restoredObjects(deleted, existing, "pv", true)), classOf(restoredObjects(mirrored, existing, "pv", false)),
		classOf(restoredObjects(mirrored, existing, "pv", true)), classOf(restoredObjects(mirrored, nil, "pv", false)),
	}
	if want := [4]string{"local-path", mirror.Class, "own", mirror.Class}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
