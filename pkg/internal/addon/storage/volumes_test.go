package storage

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

const folder = cluster.VolumesDir + "/pvc-01234567-89ab_shop_data"

func volumeOn(node string, edit func(*corev1.PersistentVolume)) []volume {
	var pv corev1.PersistentVolume
	pv.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": Provisioner, "local.path.provisioner/selected-node": node}
	pv.Spec.Local, pv.Spec.ClaimRef = &corev1.LocalVolumeSource{Path: folder}, &corev1.ObjectReference{Namespace: "shop", Name: "data"}
	pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
	edit(&pv)
	return []volume{keepOfVolume(pv)}
}

func asMade(*corev1.PersistentVolume) {}

func release(pv *corev1.PersistentVolume) { pv.Status.Phase = corev1.VolumeReleased }

func foreign(pv *corev1.PersistentVolume) {
	pv.Annotations["pv.kubernetes.io/provisioned-by"] = "example.net/other"
}

func TestAVolumeIsLostOnlyIfItsNodeIsGoneOrSaysSo(t *testing.T) {
	nodes := []peer.Sighting{
		{Report: peer.Report{Name: "keeps", Volumes: []string{mark(folder)}}},
		{Report: peer.Report{Name: "blank", Volumes: []string{"pvc-0123456f"}}},
		{Report: peer.Report{Name: "off"}, LostAt: time.Now()},
		{Report: peer.Report{Name: "flashed", Hardware: cluster.Hardware{Serial: "7"}}, LostAt: time.Now()},
		{Report: peer.Report{Name: "flashed-abcd", Hardware: cluster.Hardware{Serial: "7"}}},
	}
	for _, c := range []struct {
		volumes []volume
		want    string
	}{
		{volumeOn("keeps", asMade), ""},
		{volumeOn("off", asMade), ""},
		{volumeOn("blank", asMade), "shop/data is lost: blank no longer has " + folder},
		{volumeOn("flashed", asMade), "flashed no longer has " + folder},
		{volumeOn("gone", asMade), "gone is no longer in the cluster"},
		{volumeOn("gone", release), ""},
		{volumeOn("gone", foreign), ""},
		{volumeOn("blank", func(pv *corev1.PersistentVolume) { pv.Spec.Local.Path = "/mnt/own" }), ""},
	} {
		if got := lossOf(lost(c.volumes, nodes)).Cause; !strings.HasSuffix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%+v: got %q, want %q", c.volumes, got, c.want)
		}
	}
}

func TestTheProvisionerHasWorkOnlyWithAVolumeToMakeOrDelete(t *testing.T) {
	var unscheduled, scheduled corev1.PersistentVolumeClaim
	scheduled.Annotations = map[string]string{"volume.kubernetes.io/storage-provisioner": Provisioner}
	bound := scheduled
	bound.Spec.VolumeName = "pvc-1"
	retain := func(pv *corev1.PersistentVolume) {
		release(pv)
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	}
	if hasWork([]bool{awaitsVolume(unscheduled), awaitsVolume(bound)}, append(volumeOn("n", asMade), volumeOn("n", retain)...)) {
		t.Error("it runs with nothing to do")
	}
	if !hasWork([]bool{awaitsVolume(scheduled)}, nil) || !hasWork(nil, volumeOn("n", release)) {
		t.Error("it does not run")
	}
}
