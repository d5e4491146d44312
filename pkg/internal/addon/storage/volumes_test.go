package storage

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const shopPath = cluster.VolumesDir + "/pvc-01234567-89ab_shop_data"

func volumeOn(node string, edit func(*corev1.PersistentVolume)) []volume {
	var pv corev1.PersistentVolume
	pv.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": Provisioner, "local.path.provisioner/selected-node": node}
	pv.Spec.Local, pv.Spec.ClaimRef = &corev1.LocalVolumeSource{Path: shopPath}, &corev1.ObjectReference{Namespace: "shop", Name: "data", UID: "1"}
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
	nodes := []wire.PeerStatus{
		{Report: wire.Report{Name: "keeps", Volumes: []string{mark(shopPath)}}},
		{Report: wire.Report{Name: "blank", Volumes: []string{"pvc-0123456f"}}},
		{Report: wire.Report{Name: "off"}, LostAt: time.Now()},
		{Report: wire.Report{Name: "flashed", Hardware: cluster.Hardware{Serial: "7"}}, LostAt: time.Now()},
		{Report: wire.Report{Name: "flashed-abcd", Hardware: cluster.Hardware{Serial: "7"}}},
	}
	for _, c := range []struct {
		volumes []volume
		want    string
	}{
		{volumeOn("keeps", asMade), ""},
		{volumeOn("off", asMade), ""},
		{volumeOn("blank", asMade), "shop/data is lost: blank no longer has " + shopPath},
		{volumeOn("flashed", asMade), "flashed no longer has " + shopPath},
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

func TestWhatAClaimNeedsOfANode(t *testing.T) {
	const fresh = "{n2 pvc-1 {pvc-1_shop_data 1024 true}}"
	ours := []volume{{name: "pvc-1", node: "n3", folder: shop, provisioned: true}}
	for spec, test := range map[string]struct {
		volumes []volume
		want    string
	}{
		"accessModes: [ReadWriteOnce]":    {nil, fresh},
		"accessModes: [ReadWriteOncePod]": {nil, fresh},
		"accessModes: [ReadWriteMany]":    {nil, "ask for ReadWriteOnce"},
		"volumeMode: Block":               {nil, "remove volumeMode"},
		"dataSource: {name: other}":       {nil, "starts empty"},
		"volumeMode: Filesystem":          {ours, "{  { 0 false}}"},
		"volumeName: pvc-1":               {ours, "{n3 pvc-1 {" + shop + " 1024 false}}"},
		"volumeName: of-a-driver":         {ours, "{  { 0 false}}"},
	} {
		var pvc corev1.PersistentVolumeClaim
		must(t, yaml.Unmarshal([]byte(`{metadata: {namespace: shop, name: data, uid: "1", annotations: {volume.kubernetes.io/selected-node: n2}},
  spec: {resources: {requests: {storage: 1Ki}}, `+spec+`}}`), &pvc))
		next, err := planTask(pvc, test.volumes)
		if got := fmt.Sprint(next); got != test.want && !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s: got %s, %v; want %s", spec, got, err, test.want)
		}
	}
}

func TestTheKubeletMakesNoEmptyFolderForAVolumeOfOurs(t *testing.T) {
	for path, want := range map[string]corev1.HostPathType{shopPath: corev1.HostPathDirectory, "/mnt/own": corev1.HostPathDirectoryOrCreate} {
		var pv corev1.PersistentVolume
		pv.Annotations = map[string]string{provisionedBy: Provisioner}
		pv.Spec.HostPath = &corev1.HostPathVolumeSource{Path: path, Type: new(corev1.HostPathDirectoryOrCreate)}
		if neverMakeEmpty(&pv); *pv.Spec.HostPath.Type != want || neverMakeEmpty(&pv) {
			t.Errorf("%s is of the type %s, or is written at every term", path, *pv.Spec.HostPath.Type)
		}
	}
}

func TestOnlyOurOwnReleasedVolumesAreDoomed(t *testing.T) {
	retain := func(pv *corev1.PersistentVolume) {
		pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	}
	outside := func(pv *corev1.PersistentVolume) { pv.Spec.Local.Path = cluster.VolumesDir + "/../node" }
	for name, edit := range map[string]func(*corev1.PersistentVolume){"retained": retain, "foreign": foreign, "outside": outside, "ours": asMade} {
		if got := volumeOn("n", func(pv *corev1.PersistentVolume) { release(pv); edit(pv) })[0].doomed; got != (name == "ours") {
			t.Errorf("%s: doomed is %v", name, got)
		}
	}
}
