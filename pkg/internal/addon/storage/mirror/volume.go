// Package mirror keeps the volumes of the class mirrored. Each has two copies on different nodes, which the kernel's DRBD
// keeps equal. A copy is one of its node's local volumes, with the image of a file system in it.
// The leader keeps a record of which copies are current, and package arbiter has the rules.
package mirror

import (
	"crypto/rand"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
)

const (
	// Class is the one that every cluster has.
	Class = "mirrored"
	// Provisioner gives any class the same volumes.
	Provisioner = "nodeinit.internal/mirrored"

	recordAnnotation = "nodeinit.internal/mirror"

	// MaxSize is what the metadata's file has room for.
	MaxSize = 8 << 40
	// slots is how many volumes a cluster can have. Each takes a port.
	slots = 200
)

// Is reports whether a name is a mirrored volume's handle, or the folder of a copy.
func Is(name string) bool { return strings.HasPrefix(name, cluster.MirrorPrefix) }

// HandleOf returns the handle of the volume that a folder is a copy of. Any other name is its own handle.
func HandleOf(folder string) string {
	if handle, _, _ := strings.Cut(folder, "~"); Is(folder) {
		return handle
	}
	return folder
}

// NewFolder returns the name for a further copy.
func NewFolder(handle string) string { return handle + "~" + strings.ToLower(rand.Text()[:5]) }

// RecordOf returns false for any other kind of volume.
func RecordOf(pv corev1.PersistentVolume) (r arbiter.Record, _ bool) {
	ours := pv.Spec.CSI != nil && Is(pv.Spec.CSI.VolumeHandle) && json.Unmarshal([]byte(pv.Annotations[recordAnnotation]), &r) == nil
	return r, ours
}

// SetRecord also ties the volume's pods to the nodes that could serve them. So the two change in one write.
func SetRecord(pv *corev1.PersistentVolume, r arbiter.Record) {
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, recordAnnotation, string(kube.Encode(r)))
	metav1.SetMetaDataLabel(&pv.ObjectMeta, kube.MirroredLabel, "true")
	if delete(pv.Annotations, kube.OnlyCopyAnnotation); countCurrent(r) == 1 {
		pv.Annotations[kube.OnlyCopyAnnotation] = r.Homes()[0]
	}
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: r.Homes()}},
	}}}}
}

// volume is what the leader keeps of a mirrored PersistentVolume.
type volume struct {
	name   string
	record arbiter.Record
	claim  corev1.ObjectReference
	// bound is true while its claim has it, and doomed once it is to go with that.
	bound, doomed bool
}

func keepOfVolume(pv corev1.PersistentVolume) (v volume) {
	if r, ours := RecordOf(pv); ours {
		v = volume{name: pv.Name, record: r, bound: pv.Status.Phase == corev1.VolumeBound}
		v.doomed = pv.Status.Phase == corev1.VolumeReleased && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
		if pv.Spec.ClaimRef != nil {
			v.claim = *pv.Spec.ClaimRef
		}
	}
	return v
}

func (v volume) claimName() string { return v.claim.Namespace + "/" + v.claim.Name }

func (v volume) copyOn(node string) (arbiter.Copy, bool) {
	if i := slices.IndexFunc(v.record.Copies[:], func(c arbiter.Copy) bool { return c.Folder != "" && c.Node == node }); i >= 0 {
		return v.record.Copies[i], true
	}
	return arbiter.Copy{}, false
}

// message is what a node sends about a copy.
type message struct {
	arbiter.Report
	// Problem is why its last step failed.
	Problem string `json:"problem,omitempty"`
	// Whole is true of a copy that is not attached, if it is not half way through a catch-up.
	Whole bool `json:"whole,omitempty"`
	// Used is what the copy takes of its disk, and Grown the size that its file system is known to have.
	Used    int64   `json:"used,omitempty"`
	Grown   int64   `json:"grown,omitempty"`
	Outline outline `json:"outline,omitzero"`
	// Sealed is the last record that the copy has stored. It is sent when the leader has asked for it.
	Sealed []byte `json:"sealed,omitempty"`
	Shows  bool   `json:"shows,omitempty"`
}

// outline is of a current copy, and only good For the new folder that it was drawn for.
type outline struct {
	For string `json:"for"`
	drbd.Outline
}

// order is the leader's answer. Its record is zero for a folder that is no volume's copy.
type order struct {
	Record  arbiter.Record `json:"record"`
	Granted bool           `json:"granted,omitempty"`
	// Unsettled is all of an answer after a restore of etcd, until each copy has shown what it has stored.
	Unsettled bool   `json:"unsettled,omitempty"`
	Sealed    []byte `json:"sealed,omitempty"`

	Peer   netip.Addr `json:"peer,omitzero"`
	Secret string     `json:"secret,omitempty"`
	// Rate is the most bytes of data that a catch-up may move in a second.
	Rate int64 `json:"rate,omitempty"`
	// Outline is the peer's, for a copy that is yet to be made.
	Outline drbd.Outline `json:"outline,omitzero"`
	// Bound is true once the claim has the volume, and so no longer any other.
	Bound bool `json:"bound,omitempty"`
}
