// Package storage looks after volumes. The leader has a node make one for each claim, or package mirror make two copies.
// Each node keeps deleted ones in a trash, and holds back those that may be stale.
package storage

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/storage/volume"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Provisioner is the name of k3s's, so that its storage classes work here.
const Provisioner = "rancher.io/local-path"

// driverName is that of our CSI driver. A volume's handle is its folder.
const driverName = "volumes.nodeinit.internal"

// The annotations by which the provisioner knows its volumes.
const (
	provisionedBy = "pv.kubernetes.io/provisioned-by"
	selectedNode  = "local.path.provisioner/selected-node"
)

// volume is what is kept of a PersistentVolume. It is zero unless its data is in a node's folder of volumes.
type volume struct {
	name, version string
	claim         corev1.ObjectReference
	// shape is the claim, as far as the volume tells.
	shape cluster.Claim
	// node is empty for a volume that somebody made by hand, for any node.
	node, folder string
	provisioned  bool
	// limit is the size to enforce. It is zero for a volume that was made as a plain folder.
	limit int64
	// record is zero unless it is mirrored. Its folder is then only a handle, and it has no one node.
	record arbiter.Record
	// released volumes have lost their claim, and doomed ones are to be deleted for that.
	bound, released, doomed bool
}

func keepOfVolume(pv corev1.PersistentVolume) volume {
	var where string
	var limit int64
	if csi := pv.Spec.CSI; csi != nil && csi.Driver == driverName {
		where, limit = cluster.VolumesDir+"/"+csi.VolumeHandle, pv.Spec.Capacity.Storage().Value()
	} else if pv.Spec.Local != nil {
		where = pv.Spec.Local.Path
	} else if pv.Spec.HostPath != nil {
		where = pv.Spec.HostPath.Path
	}
	folder, inside := strings.CutPrefix(path.Clean(where), cluster.VolumesDir+"/")
	if !inside {
		return volume{}
	}
	record, mirrored := mirror.RecordOf(pv)
	v := volume{
		name: pv.Name, version: pv.ResourceVersion, node: pv.Annotations[selectedNode], folder: folder, limit: limit,
		provisioned: pv.Annotations[provisionedBy] == Provisioner || mirrored, record: record,
		bound: pv.Status.Phase == corev1.VolumeBound, released: pv.Status.Phase == corev1.VolumeReleased,
	}
	retain := pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete
	v.doomed = v.provisioned && v.released && !retain
	if pv.Spec.ClaimRef != nil {
		v.claim = *pv.Spec.ClaimRef
	}
	v.shape = cluster.Claim{
		Namespace: v.claim.Namespace, Name: v.claim.Name, Class: pv.Spec.StorageClassName,
		Size: pv.Spec.Capacity.Storage().String(), AccessModes: retype[string](pv.Spec.AccessModes), Retain: retain,
	}
	return v
}

func (v volume) isOn(node string) bool {
	if mirror.Is(v.folder) {
		return len(copiesOn(node, v.record, owner{})) > 0
	}
	return v.folder != "" && (v.node == node || v.node == "")
}

// uses reports whether a node's folder has the volume's data.
func (v volume) uses(node, folder string) bool {
	c, _ := v.record.Sides(folder)
	return c != nil && c.Node == node || v.isOn(node) && v.folder == folder
}

func retype[To, From ~string](from []From) (to []To) {
	for _, text := range from {
		to = append(to, To(text))
	}
	return to
}

// Local is a volume whose data is on the nodes' own disks, as other add-ons see it.
type Local struct {
	Volume, Node, Folder string
	Claim                cluster.Claim
	// Limit is zero if the size is not enforced.
	Limit int64
	// Homes are, for a mirrored volume, the nodes on which a pod could have it now. Node is the first, and Folder its handle.
	Homes []string
	// Mirrors are all nodes with a copy of it, in use or not, and current or not.
	Mirrors []string
}

// LocalOf returns false for any other volume, and for one whose data goes with its deleted claim. The claim may be nil.
func LocalOf(pv corev1.PersistentVolume, pvc *corev1.PersistentVolumeClaim) (Local, bool) {
	v := keepOfVolume(pv)
	if pvc != nil {
		v.shape.Labels, v.shape.Annotations = pvc.Labels, ownersAnnotations(pvc.Annotations)
	}
	homes := v.record.Homes()
	if len(homes) > 0 {
		v.node = homes[0]
	}
	local := Local{Volume: v.name, Node: v.node, Folder: v.folder, Claim: v.shape, Limit: v.limit, Homes: homes, Mirrors: v.record.Nodes()}
	return local, v.folder != "" && v.node != "" && !v.doomed
}

// FolderFor returns the name of a new volume's folder.
func FolderFor(volume, namespace, claim string) string {
	return fmt.Sprintf("%.200s", volume+"_"+namespace+"_"+claim)
}

// MirrorFolderFor returns the name of a new mirrored volume's first copy.
func MirrorFolderFor(volume, namespace, claim string) string {
	return mirror.NewFolder(cluster.MirrorPrefix + FolderFor(strings.TrimPrefix(volume, "pvc-"), namespace, claim))
}

// asMirrored turns a new volume for a first copy into the mirrored one.
func asMirrored(pv *corev1.PersistentVolume, r arbiter.Record) *corev1.PersistentVolume {
	pv.Annotations = map[string]string{provisionedBy: mirror.Provisioner}
	pv.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: mirror.HandleOf(r.Copies[0].Folder)}}
	mirror.SetRecord(pv, r)
	return pv
}

// newVolume returns a PersistentVolume for a folder. A plain one is left to the kubelet to mount, as the release that made it did.
func newVolume(name, node, folder string, plain bool, claim corev1.PersistentVolumeClaim, policy corev1.PersistentVolumeReclaimPolicy) *corev1.PersistentVolume {
	source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: folder}}
	if plain {
		source = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path.Join(cluster.VolumesDir, folder)}}
	}
	return &corev1.PersistentVolume{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedBy: Provisioner, selectedNode: node}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: source, Capacity: corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: claim.Spec.AccessModes, StorageClassName: scheduling.GetPersistentVolumeClaimClass(&claim), PersistentVolumeReclaimPolicy: policy,
			ClaimRef: &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}}},
		},
	}
}

// neverMakeEmpty keeps the kubelet from putting an empty folder in place of a hostPath volume that is lost or on its way.
func neverMakeEmpty(pv *corev1.PersistentVolume) (changed bool) {
	v, source := keepOfVolume(*pv), pv.Spec.HostPath
	if !v.provisioned || source == nil || source.Type != nil && *source.Type == corev1.HostPathDirectory {
		return false
	}
	source.Type = new(corev1.HostPathDirectory)
	return true
}

// claim is what is kept of a PersistentVolumeClaim.
type claim struct {
	uid                 types.UID
	labels, annotations map[string]string
	// pending is all of it, for as long as it waits for a volume of ours or for a larger one.
	pending *corev1.PersistentVolumeClaim
}

func keepOfClaim(pvc corev1.PersistentVolumeClaim) claim {
	c := claim{uid: pvc.UID, labels: pvc.Labels, annotations: ownersAnnotations(pvc.Annotations)}
	unmade := pvc.Spec.VolumeName == "" && slices.Contains([]string{Provisioner, mirror.Provisioner}, pvc.Annotations[scheduling.AnnStorageProvisioner])
	outgrown := pvc.Status.Phase == corev1.ClaimBound && pvc.Spec.Resources.Requests.Storage().Cmp(*pvc.Status.Capacity.Storage()) > 0
	if pvc.DeletionTimestamp == nil && (unmade || outgrown) {
		c.pending = &pvc
	}
	return c
}

// ownersAnnotations leaves out those that record a binding, and those too long to carry around.
func ownersAnnotations(all map[string]string) map[string]string {
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, value string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return len(value) > 1024 || slices.Contains([]string{"pv.kubernetes.io", "volume.kubernetes.io", "volume.beta.kubernetes.io"}, prefix)
	})
	return kept
}

// listed keeps a condition short.
func listed(names []string) string {
	const most = 20
	text := health.Printable(strings.Join(names[:min(len(names), most)], ", "))
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}

// mark is enough of a folder's name to tell a node's volumes apart, and keeps its report small.
func mark(folder string) string { return fmt.Sprintf("%.12s", path.Base(folder)) }

// Marked returns those of the folders that a node's report says it has.
func Marked(node wire.PeerStatus, folders []string) (volumes []api.Volume) {
	for _, folder := range folders {
		if slices.Contains(node.Volumes, mark(folder)) {
			volumes = append(volumes, api.Volume{Folder: folder, State: api.VolumeUnknown})
		}
	}
	return volumes
}

// lost returns a warning for each claim whose data is gone. A node that is only silent has lost nothing.
func lost(volumes []volume, nodes []wire.PeerStatus) (all []kube.Warning) {
	for _, v := range volumes {
		if !v.provisioned || v.released || v.claim.UID == "" || strings.Contains(v.folder, "/") || mirror.Is(v.folder) {
			continue
		}
		why := v.node + " is no longer in the cluster"
		if i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.Name == v.node }); i >= 0 {
			// With a worker seed, a machine that is flashed again comes back under another name.
			now := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.Live() && n.Hardware.Matches(nodes[i].Hardware) })
			if nodes[i].Live() {
				now = i
			}
			if now < 0 || slices.Contains(nodes[now].Volumes, mark(v.folder)) {
				continue
			}
			why = v.node + " no longer has " + path.Join(cluster.VolumesDir, v.folder)
		}
		all = append(all, kube.Warning{About: v.claim, Reason: "VolumeLost", Message: fmt.Sprintf("the volume of the claim %s/%s is lost: %s", v.claim.Namespace, v.claim.Name, why)})
	}
	return all
}
