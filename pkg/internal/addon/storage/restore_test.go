package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
)

var deleted = api.Volume{Node: "n2", Folder: shop, Spec: api.Claim{Namespace: "shop", Name: "data", Size: "2Gi"}}

func TestARestoreRefusesWhatCouldNotBeUndone(t *testing.T) {
	remade := &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "new"}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}
	ours := []volume{{name: "new", node: "n2", folder: "another", provisioned: true, bound: true}}
	bare := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	managed := bare
	managed.Spec.NodeName, managed.OwnerReferences = "n2", []metav1.OwnerReference{{Controller: new(true)}}
	for _, c := range []struct {
		view              restoreView
		replaces, refusal string
	}{
		{view: restoreView{}},
		{view: restoreView{existing: &corev1.PersistentVolumeClaim{}}},
		{view: restoreView{existing: remade, volumes: ours, pods: []corev1.Pod{managed}}, replaces: "new"},
		{view: restoreView{existing: remade, volumes: ours, pods: []corev1.Pod{bare}}, refusal: "nothing would start it again"},
		{view: restoreView{existing: remade, volumes: ours, pods: []corev1.Pod{managed}, silent: []string{"n2"}}, refusal: "node remove n2"},
		{view: restoreView{existing: remade}, refusal: "could not be kept"},
		{view: restoreView{volumes: []volume{{node: "n2", folder: shop, bound: true}}}, refusal: "in use"},
	} {
		c.view.data = deleted
		plan, err := planRestore(c.view)
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) || err == nil && plan.Replaces != c.replaces {
			t.Errorf("%+v: got %+v, %v", c, plan, err)
		}
	}
}

func TestARestoredVolumeFitsTheClaimThatIsThere(t *testing.T) {
	existing := &corev1.PersistentVolumeClaim{}
	existing.Annotations = map[string]string{"meta.helm.sh/release-name": "shop", "pv.kubernetes.io/bind-completed": "yes"}
	existing.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("9Gi")}
	pv, pvc := restoredObjects(deleted, existing, "pvc-1", false)
	if v := keepOfVolume(*pv); v.shape.Size != "9Gi" || !v.provisioned || v.folder != shop || v.node != "n2" || pvc.Spec.VolumeName != v.name {
		t.Errorf("the volume is %+v", v)
	}
	if len(pvc.Annotations) != 1 || pvc.Annotations["meta.helm.sh/release-name"] != "shop" {
		t.Errorf("the claim has %v", pvc.Annotations)
	}
}

func TestARestoredClaimIsLargeEnoughForItsData(t *testing.T) {
	for want, data := range map[string]api.Volume{
		"1Gi":  {Bytes: 8 << 30},
		"10Gi": {Disk: "data", Bytes: 6 << 30, Limit: 10 << 30},
		"5Gi":  {Disk: "data", Bytes: 4 << 30, Limit: 1 << 30},
	} {
		remade := &corev1.PersistentVolumeClaim{}
		remade.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
		if pv, pvc := restoredObjects(data, remade, "pvc-1", false); pv.Spec.Capacity.Storage().String() != want || pvc.Spec.Resources.Requests.Storage().String() != want {
			t.Errorf("%+v gets %s, want %s", data, pv.Spec.Capacity.Storage(), want)
		}
	}
}

func TestARestoreOutlastsErrorsOfTheAPIServer(t *testing.T) {
	down := errors.New("connection refused")
	for _, c := range []struct {
		// answers are those of the checks in turn, and the last one stays.
		answers []error
		want    string
	}{
		{[]error{down, down, nil}, "<nil>"},
		{[]error{down}, "gave up waiting for the claim (connection refused)"},
		{[]error{down, rpc.BadRequest("another volume"), nil}, "another volume"},
		{[]error{rpc.ErrNotLeader, nil}, "not the leader"},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), restoreTimeout)
			defer cancel()
			checks := 0
			err := await(ctx, "the claim", func() (bool, error) {
				checks++
				return true, c.answers[min(checks, len(c.answers))-1]
			})
			if !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("%v: got %v, want %s", c.answers, err, c.want)
			}
		})
	}
}
